//! How a field of a row becomes a column, and back.

use std::marker::PhantomData;

use anyhow::Result;
use caliper_model::{
    Caveat, DataKind, Handling, Language, Micros, Origin, SiteRole, StackStatus, UNSURE,
};
use polars::prelude::{BinaryChunked, Column, IntoColumn, NewChunkedArray};

use crate::columns::*;

/// One way to store values of type `T`.
pub trait Codec<T: 'static> {
    fn encode<'a>(name: &str, values: impl Iterator<Item = &'a T> + Clone) -> Result<Vec<Column>>;
    fn decode(fields: &Fields, name: &str) -> Result<Vec<T>>;
}

/// The column that the type implies. An enum is stored by name.
pub struct Plain;
/// All 64 bits, so a kernel address is a negative number.
pub struct Address;
pub struct Time;
/// Text that older files lack.
pub struct Definition;
/// A column that format 1 lacks, where it has the default value.
pub struct Later;
/// The column `kernel`, which is all that format 1 has, and then the language's own.
pub struct Languages;
pub struct List<Item>(PhantomData<Item>);
/// A pair: the column `address`, and then the value, as `name`.
pub struct AtAddress<Value>(PhantomData<Value>);

/// Implements a codec of one column for each of the types.
macro_rules! codec {
    ($codec:ty: $($type:ty),* => |$name:ident, $values:ident| $encode:expr, |$fields:ident| $decode:expr) => {$(
        impl Codec<$type> for $codec {
            fn encode<'a>(
                $name: &str,
                $values: impl Iterator<Item = &'a $type> + Clone,
            ) -> Result<Vec<Column>> {
                Ok(vec![$encode])
            }

            fn decode($fields: &Fields, $name: &str) -> Result<Vec<$type>> {
                $decode
            }
        }
    )*};
}

codec! { Plain: u8, u32, u64 =>
    |name, values| integers(name, values.copied()),
    |fields| fields.integers(name)
}
codec! { Plain: Option<i32>, Option<u32>, Option<u64> =>
    |name, values| integers(name, values.copied()),
    |fields| fields.maybe_integers(name)
}
codec! { Address: u64 =>
    |name, values| integers(name, values.copied()),
    |fields| fields.addresses(name)
}
codec! { Address: Option<u64> =>
    |name, values| integers(name, values.copied()),
    |fields| fields.maybe_addresses(name)
}
codec! { Time: Micros =>
    |name, values| times(name, values.copied()),
    |fields| fields.times(name)
}
codec! { Time: Option<Micros> =>
    |name, values| times(name, values.copied()),
    |fields| fields.maybe_times(name)
}
codec! { Plain: bool =>
    |name, values| booleans(name, values.copied()),
    |fields| fields.booleans(name)
}
codec! { Plain: f64 =>
    |name, values| fractions(name, values.copied()),
    |fields| fields.fractions(name)
}
codec! { Plain: String =>
    |name, values| texts(name, values),
    |fields| Ok(fields.texts(name)?.into_iter().map(String::from).collect())
}
codec! { Definition: String =>
    |name, values| texts(name, values),
    |fields| if fields.has(name) {
        Plain::decode(fields, name)
    } else {
        Ok(vec![UNSURE.into(); fields.0.height()])
    }
}
codec! { Plain: Option<String> =>
    |name, values| maybe_texts(name, values.map(Option::as_ref)),
    |fields| Ok(fields.maybe_texts(name)?.iter().map(|text| text.map(String::from)).collect())
}
codec! { Plain: Vec<u8> =>
    |name, values| BinaryChunked::from_iter_values(name.into(), values).into_column(),
    |fields| Ok(fields.bytes(name)?.into_iter().map(Vec::from).collect())
}
codec! { Plain: DataKind, Handling, Language, Origin, SiteRole, StackStatus =>
    |name, values| texts(name, values.map(|value| value.name())),
    |fields| fields.named(name)
}
codec! { Plain: Option<Caveat>, Option<Language> =>
    |name, values| maybe_texts(name, values.map(|value| value.map(|value| value.name()))),
    |fields| fields.maybe_named(name)
}
// `None` is stored as an empty list.
codec! { Plain: Option<Vec<String>> =>
    |name, values| {
        let words = texts("", values.clone().flatten().flatten());
        lists(name, values.map(|words| words.as_ref().map_or(0, Vec::len)), &words)?
    },
    |fields| {
        let all: Vec<Vec<String>> = List::<Plain>::decode(fields, name)?;
        Ok(all.into_iter().map(|words| (!words.is_empty()).then_some(words)).collect())
    }
}

impl<T: Clone + Default + 'static> Codec<T> for Later
where
    Plain: Codec<T>,
{
    fn encode<'a>(name: &str, values: impl Iterator<Item = &'a T> + Clone) -> Result<Vec<Column>> {
        Plain::encode(name, values)
    }

    fn decode(fields: &Fields, name: &str) -> Result<Vec<T>> {
        fields.or_default(name, Plain::decode)
    }
}

impl Codec<Language> for Languages {
    fn encode<'a>(
        name: &str,
        values: impl Iterator<Item = &'a Language> + Clone,
    ) -> Result<Vec<Column>> {
        let kernel = booleans("kernel", values.clone().map(|value| value.is_kernel()));
        Ok([vec![kernel], Plain::encode(name, values)?].concat())
    }

    fn decode(fields: &Fields, name: &str) -> Result<Vec<Language>> {
        if fields.has(name) {
            return fields.named(name);
        }
        let kernel = fields.booleans("kernel")?;
        Ok(kernel.into_iter().map(Language::of_code).collect())
    }
}

impl<T: Clone + 'static, Item: Codec<T>> Codec<Vec<T>> for List<Item> {
    fn encode<'a>(
        name: &str,
        values: impl Iterator<Item = &'a Vec<T>> + Clone,
    ) -> Result<Vec<Column>> {
        let items = match <[Column; 1]>::try_from(Item::encode("", values.clone().flatten())?) {
            Ok([only]) => only,
            Err(several) => structs(several)?,
        };
        Ok(vec![lists(name, values.map(Vec::len), &items)?])
    }

    fn decode(fields: &Fields, name: &str) -> Result<Vec<Vec<T>>> {
        let (ranges, items) = fields.lists(name)?;
        let items = Item::decode(&items, name)?;
        Ok(ranges.into_iter().map(|at| items[at].to_vec()).collect())
    }
}

impl<T: 'static, Value: Codec<T>> Codec<(u64, T)> for AtAddress<Value> {
    fn encode<'a>(
        _: &str,
        pairs: impl Iterator<Item = &'a (u64, T)> + Clone,
    ) -> Result<Vec<Column>> {
        let mut columns = Address::encode("address", pairs.clone().map(|(address, _)| address))?;
        columns.extend(Value::encode("name", pairs.map(|(_, value)| value))?);
        Ok(columns)
    }

    fn decode(fields: &Fields, _: &str) -> Result<Vec<(u64, T)>> {
        let addresses = fields.addresses("address")?.into_iter();
        Ok(addresses.zip(Value::decode(fields, "name")?).collect())
    }
}
