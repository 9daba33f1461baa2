//! What requests bring, and how they are refused.

use std::str::FromStr;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use caliper_base::error::{Problem, USAGE, usage};
use serde::Serialize;

pub type Reply<T> = Result<T, Refusal>;

#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    #[serde(skip)]
    status: StatusCode,
    pub error: String,
    pub hint: String,
}

impl Refusal {
    pub fn new(status: StatusCode, error: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            status,
            error: error.into(),
            hint: hint.into(),
        }
    }

    pub fn forbidden(error: &anyhow::Error) -> Self {
        Self {
            status: StatusCode::FORBIDDEN,
            ..Self::of(error)
        }
    }

    pub fn of(error: &anyhow::Error) -> Self {
        let problem = error
            .chain()
            .find_map(|cause| cause.downcast_ref::<Problem>());
        let hint = problem.map_or("", |problem| &problem.hint);
        let status = problem.map(|problem| problem.status.into());
        Self::new(status_of(status), format!("{error:#}"), hint)
    }

    /// From the stderr and the exit status of another Caliper.
    pub fn of_child(stderr: &str, status: Option<i32>) -> Self {
        let line = |label| stderr.lines().find_map(|line| line.strip_prefix(label));
        let error = line("error: ").unwrap_or("Caliper ended before it was done");
        Self::new(status_of(status), error, line("hint: ").unwrap_or_default())
    }
}

fn status_of(exit_status: Option<i32>) -> StatusCode {
    match exit_status.map(u8::try_from) {
        Some(Ok(USAGE)) => StatusCode::BAD_REQUEST,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    }
}

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::of(&error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

/// The options of the command line that narrow saved data. No other parameter becomes an option.
const FILTERS: [&str; 14] = [
    "host",
    "since",
    "until",
    "where",
    "process",
    "thread-include",
    "cgroup",
    "exclude-cgroup",
    "unit",
    "container",
    "pod",
    "module-include",
    "module-exclude",
    "frames",
];

/// The query string of a request.
#[derive(Clone)]
pub struct Parameters(pub Vec<(String, String)>);

impl Parameters {
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let named = self.0.iter().filter(move |(key, _)| key == name);
        named.map(|(_, value)| value.as_str())
    }

    /// An empty value is none.
    pub fn get<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).last().filter(|value| !value.is_empty())
    }

    pub fn required<'a>(&'a self, name: &'a str) -> Reply<&'a str> {
        let missing = || usage(format!("the parameter `{name}` is missing"), HINT).into();
        self.get(name).ok_or_else(missing)
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Reply<Option<T>> {
        let parse = |text: &str| text.parse().map_err(|_| invalid(name, text));
        self.get(name).map(parse).transpose()
    }

    /// One of the values of an option of the command line.
    pub fn choice<T: clap::ValueEnum>(&self, name: &str) -> Reply<Option<T>> {
        let parse = |text| T::from_str(text, true).map_err(|_| invalid(name, text));
        self.get(name).map(parse).transpose()
    }

    pub fn filters(&self) -> Vec<String> {
        self.options(&FILTERS)
    }

    /// Those of these names, as options. A value shares its option's word, so it cannot be another.
    pub fn options(&self, names: &[&str]) -> Vec<String> {
        let given = self.0.iter();
        let given = given.filter(|(key, value)| names.contains(&key.as_str()) && !value.is_empty());
        given.map(|(key, text)| format!("--{key}={text}")).collect()
    }
}

const HINT: &str = "docs/gui.md lists the routes and their parameters";

pub fn invalid(name: &str, value: &str) -> Refusal {
    usage(format!("`{value:.100}` is not a valid {name}"), HINT).into()
}
