//! Which functions SQL has.

use caliper_base::suggest;
use caliper_database::contained;
use itertools::{Itertools, chain};
use polars::sql::{keywords, sql_expr};

use crate::sql_time::FUNCTIONS;

/// Polars has these too, but leaves them out of its list.
const UNLISTED: &str =
    "array_agg bit_not div normalize split_part string_agg string_to_array time timestamp trunc";

/// The cause and the remedy, if an error of Polars is that it has no such function.
pub fn explain(error: &str) -> Option<(String, String)> {
    let name = unknown(error)?;
    // Its list also has table functions, and those of features that are not built.
    let is_built = |name: &&str| {
        let call = contained(|| sql_expr(format!("\"{name}\"()")));
        !call.is_err_and(|error| unknown(&error.to_string()).is_some())
    };
    let of_polars = chain(keywords::all_functions(), UNLISTED.split(' ')).filter(is_built);
    let known = chain(of_polars, FUNCTIONS.map(|(name, _)| name));
    let known = known.sorted().dedup().collect_vec();
    let advice = format!("the functions are {}", known.join(", "));
    let hint = suggest::hint(name, &known, &advice);
    Some((format!("there is no function `{name}`"), hint))
}

fn unknown(error: &str) -> Option<&str> {
    let (_, rest) = error.split_once("unsupported function '")?;
    rest.split('\'').next()
}
