//! Which parts of a list to leave out while shrinking.

/// The parts of a list to try leaving out: all but the last item, then halves, quarters and so on.
pub fn spans(len: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let sizes =
        std::iter::successors(Some(len.div_ceil(2)), |size| (*size > 1).then_some(size / 2));
    let parts = sizes.filter(|&size| size > 0).flat_map(move |size| {
        (0..len).step_by(size).map(move |start| start..len.min(start + size))
    });
    (len > 2).then(|| 0..len - 1).into_iter().chain(parts)
}
