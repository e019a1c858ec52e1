//! Slots and addresses whose hashes share long prefixes, which makes extension nodes and leaves that
//! are short enough to lie inside their parents. They come of sorting 2^24 hashes.

/// Each key is this plus the number listed.
pub const BASE: u64 = 1 << 28;

/// The second's hash shares 7 to 11 nibbles with the first's, and the third's 6 to 8. The rest share
/// 6, 5, and so on down to none.
pub type Family = [u32; 10];

pub static SLOTS: [Family; 6] = [
    [
        0x8938b5, 0xa75689, 0x9b8711, 0x4dfda1, 0xbaf5f8, 0x765164, 0xa0c840, 0xec0767, 0x85a713,
        0x676da0,
    ],
    [
        0x9d529d, 0xb30cdd, 0xdf82cf, 0x19940, 0x148a9e, 0x47dc02, 0x26b15e, 0x58ab0f, 0xd1d09c,
        0x7b8e76,
    ],
    [
        0x4989f1, 0x9fc1ad, 0xc3b3e9, 0x21014d, 0x7fe9ef, 0xf8de22, 0x91a70e, 0xa43a2c, 0x8e9f99,
        0xfc7239,
    ],
    [
        0x11edd5, 0xcb5548, 0xedcba2, 0x5fa809, 0xdf8617, 0x82e536, 0x7e7883, 0x85baaa, 0xc9311,
        0xe3357b,
    ],
    [
        0xe40b34, 0xfd09a0, 0xe0fbb8, 0x1afaf6, 0xf2413e, 0xe9a35f, 0xe9e176, 0x8f31b6, 0x755cfd,
        0xd656ab,
    ],
    [
        0xda51e9, 0x2539e5, 0x5a36b5, 0x7bfafa, 0xecbdd1, 0x10d58d, 0xa83d77, 0x90ece0, 0xcfb892,
        0x27f441,
    ],
];

pub static ADDRESSES: [Family; 6] = [
    [
        0xfecab4, 0x74df9a, 0xa97745, 0x4fa8c4, 0x44a249, 0x4c1da3, 0x35963f, 0x2af969, 0xba66ba,
        0x1f648,
    ],
    [
        0x3b8dbe, 0xefea87, 0x3c7c18, 0xb45352, 0xc90cda, 0x8629d2, 0xb626f6, 0x1bc200, 0xbe1682,
        0x5cce7f,
    ],
    [
        0x7d0a12, 0xa30a54, 0x53f5e5, 0xdbf275, 0x94bee4, 0x3a8882, 0x722e67, 0xa9ead1, 0x176299,
        0x52a92f,
    ],
    [
        0x17adfd, 0xf397de, 0x62355b, 0x538c64, 0x4ec6a5, 0x3044ed, 0x13238e, 0xe8e25c, 0x556c5,
        0xcd2f36,
    ],
    [
        0x5ef333, 0x6de206, 0x725d85, 0x6357c8, 0x63fb6, 0x763790, 0xab27f4, 0xfe715a, 0x106a40,
        0xac0be,
    ],
    [
        0xa99fe, 0x719153, 0x84afb9, 0xa8e787, 0x8013dc, 0x9c8b68, 0x3ad701, 0x81c81e, 0x679ec0,
        0x28b9d7,
    ],
];

#[cfg(test)]
mod tests {
    use super::*;
    use alloy_primitives::{U256, keccak256};

    #[test]
    fn the_hashes_of_a_family_share_the_prefixes_that_it_is_for() {
        for (families, width) in [(&SLOTS[..], 32), (&ADDRESSES[..], 20)] {
            for family in families {
                let hashes = family.map(|key| {
                    let key = U256::from(BASE + u64::from(key)).to_be_bytes::<32>();
                    U256::from_be_bytes(keccak256(&key[32 - width..]).0)
                });
                let shared = hashes.map(|hash| (hash ^ hashes[0]).leading_zeros() / 4);
                assert!(
                    (7..=11).contains(&shared[1]) && (6..=8).contains(&shared[2]),
                    "{shared:?}"
                );
                assert_eq!(shared[3..], [6, 5, 4, 3, 2, 1, 0]);
            }
        }
    }
}
