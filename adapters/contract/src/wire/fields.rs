//! RLP lists whose items differ in type. A reader ignores items past those that it knows, so a
//! message can gain fields.

use alloy_primitives::{Address, Bytes, U256};
use alloy_rlp::{Decodable, Error, Result};
use dissent_chain::{Account, Alloc, raw_block};

/// Encodes its arguments as one list.
macro_rules! list {
    ($($field:expr),*) => {{
        let mut out = Vec::new();
        alloy_rlp::encode_list::<&dyn alloy_rlp::Encodable, dyn alloy_rlp::Encodable>(&[$(&$field),*], &mut out);
        alloy_primitives::Bytes::from(out)
    }};
}
pub(super) use list;

/// A list of items that are already encoded.
pub(super) struct Encoded(Bytes);

impl Encoded {
    pub(super) fn list(items: impl IntoIterator<Item = Bytes>) -> Self {
        Self(raw_block::list(&items.into_iter().collect::<Vec<_>>()))
    }

    pub(super) fn into_bytes(self) -> Bytes {
        self.0
    }
}

impl alloy_rlp::Encodable for Encoded {
    fn encode(&self, out: &mut dyn alloy_rlp::BufMut) {
        out.put_slice(&self.0);
    }

    fn length(&self) -> usize {
        self.0.len()
    }
}

pub(super) struct FieldReader(std::vec::IntoIter<Bytes>);

impl FieldReader {
    pub(super) fn of(list: &Bytes) -> Result<Self> {
        Ok(Self(raw_block::items(list)?.into_iter()))
    }

    fn next(&mut self) -> Result<Bytes> {
        self.0.next().ok_or(Error::Custom("a message lacks a field"))
    }

    pub(super) fn take<T: Decodable>(&mut self) -> Result<T> {
        alloy_rlp::decode_exact(self.next()?)
    }

    pub(super) fn take_if_given<T: Decodable>(&mut self) -> Result<Option<T>> {
        self.0.next().map(alloy_rlp::decode_exact).transpose()
    }

    /// Takes a list of lists.
    pub(super) fn take_each<T, C: FromIterator<T>>(
        &mut self,
        read: impl Fn(Self) -> Result<T>,
    ) -> Result<C> {
        each(&self.next()?, read)
    }
}

pub(super) fn each<T, C: FromIterator<T>>(
    list: &Bytes,
    read: impl Fn(FieldReader) -> Result<T>,
) -> Result<C> {
    FieldReader::of(list)?.0.map(|item| read(FieldReader::of(&item)?)).collect()
}

pub(super) fn encode_alloc(alloc: &Alloc) -> Encoded {
    Encoded::list(alloc.iter().map(|(address, account)| {
        let storage = Encoded::list(account.storage.iter().map(|(slot, value)| list![slot, value]));
        list![address, account.nonce, account.balance, account.code, storage]
    }))
}

pub(super) fn decode_account(mut fields: FieldReader) -> Result<(Address, Account)> {
    let (address, nonce, balance, code) =
        (fields.take()?, fields.take()?, fields.take()?, fields.take()?);
    let storage = fields.take_each(|mut slot| Ok((slot.take::<U256>()?, slot.take::<U256>()?)))?;
    Ok((address, Account { nonce, balance, code, storage }))
}
