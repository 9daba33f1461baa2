//! Enums whose values have names in tables, files and options.

use caliper_common::status::StackStatus;

pub trait Named: Sized {
    fn from_name(name: &str) -> Option<Self>;
}

/// Gives an enum `ALL`, `name` and [`Named`].
#[macro_export]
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

        impl $crate::Named for $type {
            fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.name() == name)
            }
        }
    };
}

impl Named for StackStatus {
    fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.name() == name)
    }
}
