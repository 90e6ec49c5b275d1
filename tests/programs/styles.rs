// A program to optimise with a profile, in which other() is called 300 times.
use std::collections::BTreeMap;
use std::hint::black_box;

#[no_mangle]
#[inline(never)]
pub fn other(seen: &mut BTreeMap<u32, u32>, value: u32) -> u32 {
    if value == 0 {
        panic!("{} keys led to zero", seen.len());
    }
    *seen.entry(value % 61).or_default() += 1;
    seen.range(value % 61..).take(3).fold(value, |sum, (key, count)| sum.wrapping_mul(31) ^ key ^ count) | 1
}

fn main() {
    let mut seen = BTreeMap::new();
    let last = (0..black_box(300)).fold(1, |value, _| other(&mut seen, value));
    println!("{} {}", last, seen.len());
}
