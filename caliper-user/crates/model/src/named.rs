/// Gives an enum the names that its values have in tables.
macro_rules! named_values {
    ($type:ty: $($value:ident = $name:literal),*) => {
        impl $type {
            pub const ALL: &[Self] = &[$(Self::$value),*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$value => $name),*
                }
            }
        }
    };
}
pub(crate) use named_values;
