mod shapes {
    #[inline(never)]
    pub fn spin(turns: u64) {
        for turn in 0..turns {
            std::hint::black_box(turn);
        }
    }
}

fn main() {
    shapes::spin(std::hint::black_box(400_000_000));
}
