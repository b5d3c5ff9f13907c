//! Runs the cases of a measure in turns, and prints the median of each figure.

use super::workload::Workload;
use crate::failure::Outcome;
use crate::terminal::print_line;
use serde_json::json;
use std::time::Duration;
use xmitq_core::message::json;
use xmitq_core::message::text::{count, size};

/// Cases that have one of these figures are compared with the first of them.
const RATE: &str = "messages_per_s";
const FILE_RATE: &str = "files_per_s";

pub struct Case<'a> {
    name: String,
    pub workload: Workload,
    /// What the workload counts.
    noun: &'static str,
    /// Text that follows the count of messages, where that count is not the total.
    count_suffix: &'static str,
    run: Box<dyn Fn() -> Outcome<Figures> + 'a>,
}

impl<'a> Case<'a> {
    pub fn new(
        name: impl ToString,
        workload: Workload,
        run: impl Fn() -> Outcome<Figures> + 'a,
    ) -> Self {
        Self {
            name: name.to_string(),
            workload,
            noun: "message",
            count_suffix: "",
            run: Box::new(run),
        }
    }

    pub fn counting(self, noun: &'static str) -> Self {
        Self { noun, ..self }
    }

    pub fn with_count_suffix(self, count_suffix: &'static str) -> Self {
        Self { count_suffix, ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Unit {
    Whole,
    Ratio,
    Seconds,
    Bytes,
}

#[derive(Clone)]
struct Figure {
    key: String,
    label: String,
    unit: Unit,
    value: f64,
}

#[derive(Default)]
pub struct Figures(Vec<Figure>);

impl Figures {
    pub fn from_rate(messages: u64, size: usize, time: Duration) -> Self {
        let rate = messages as f64 / time.as_secs_f64();
        Self::default()
            .with(RATE, "messages per second", Unit::Whole, rate)
            .with(
                "mb_per_s",
                "MB of message bodies per second",
                Unit::Ratio,
                rate * size as f64 / 1e6,
            )
            .time("seconds", "time taken", time)
    }

    pub fn from_file_rate(workload: Workload, time: Duration) -> Self {
        let rate = workload.count as f64 / time.as_secs_f64();
        Self::default()
            .with(FILE_RATE, "files per second", Unit::Ratio, rate)
            .with("mb_per_s", "MB per second", Unit::Ratio, rate * workload.size as f64 / 1e6)
            .time("seconds", "time taken", time)
    }

    /// Adds a figure, unless this system cannot provide its value.
    pub fn with(
        mut self,
        key: &str,
        label: &str,
        unit: Unit,
        value: impl Into<Option<f64>>,
    ) -> Self {
        let figure = |value| Figure { key: key.into(), label: label.into(), unit, value };
        self.0.extend(value.into().map(figure));
        self
    }

    pub fn time(self, key: &str, label: &str, time: Duration) -> Self {
        self.with(key, label, Unit::Seconds, time.as_secs_f64())
    }

    /// Adds the number of bodies that the exits changed, if there are any.
    pub fn with_changed_bodies(self, changed: u64) -> Self {
        let changed = (changed > 0).then_some(changed as f64);
        self.with("changed_bodies", "bodies that the exits changed", Unit::Whole, changed)
    }
}

/// Returns a percentile by nearest rank, choosing the lower of two equally near values.
pub fn percentile<T: PartialOrd + Copy + Default>(values: &[T], percent: usize) -> T {
    let mut sorted = values.to_vec();
    sorted.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    sorted.get((values.len() * percent).div_ceil(100).max(1) - 1).copied().unwrap_or_default()
}

/// Runs the cases in turns, so that a machine that slows down affects them all alike.
pub fn compare(measure: &str, cases: &[Case], runs: u16, json: bool) -> Outcome {
    let mut results: Vec<Vec<Figures>> = cases.iter().map(|_| Vec::new()).collect();
    for _ in 0..runs {
        for (case, results) in cases.iter().zip(&mut results) {
            results.push((case.run)()?);
        }
    }
    let mut first = None;
    for (case, runs) in cases.iter().zip(&results) {
        let mut medians = medians(runs);
        if let Some(rate) = medians
            .0
            .iter()
            .find(|figure| [RATE, FILE_RATE].contains(&&*figure.key))
            .map(|figure| figure.value)
        {
            let &mut (name, base) = first.get_or_insert((&case.name, rate));
            let share = (*name != case.name).then_some(rate / base);
            medians = medians.with(
                "share",
                &format!("times the rate of the case \"{name}\""),
                Unit::Ratio,
                share,
            );
        }
        if json {
            print_line(json::line(&to_json(measure, case, &medians, runs)))?
        } else {
            describe(case, &medians, runs).iter().try_for_each(print_line)?
        }
    }
    Ok(())
}

fn values(runs: &[Figures], key: &str) -> Vec<f64> {
    let all = runs.iter().flat_map(|run| &run.0);
    all.filter(|figure| figure.key == key).map(|figure| figure.value).collect()
}

fn medians(runs: &[Figures]) -> Figures {
    let median = |figure: &Figure| Figure {
        value: percentile(&values(runs, &figure.key), 50),
        ..figure.clone()
    };
    Figures(runs.iter().take(1).flat_map(|run| &run.0).map(median).collect())
}

fn to_json(measure: &str, case: &Case, medians: &Figures, runs: &[Figures]) -> serde_json::Value {
    let object = |figures: &Figures| -> serde_json::Map<_, _> {
        let number = |figure: &Figure| match figure.unit {
            Unit::Whole | Unit::Bytes => json!(figure.value.round() as u64),
            Unit::Ratio | Unit::Seconds => json!(figure.value),
        };
        figures.0.iter().map(|figure| (figure.key.clone(), number(figure))).collect()
    };
    let Workload { size, count, .. } = case.workload;
    let mut line = json!({ "measure": measure, "case": case.name, "size": size, "count": count });
    for (key, value) in object(medians) {
        line[key] = value;
    }
    line["runs"] = runs.iter().map(object).collect();
    line
}

fn describe(case: &Case, medians: &Figures, runs: &[Figures]) -> Vec<String> {
    let row = |Figure { key, label, unit, value }: &Figure| {
        let range = match values(runs, key) {
            all if all.len() < 2 => String::new(),
            all => {
                let [least, most] = [0, 100].map(|end| unit.format_value(percentile(&all, end)));
                format!(" ({least} to {most})")
            }
        };
        format!("{:>12}  {label}{range}", unit.format_value(*value))
    };
    let messages = count(case.workload.count, case.noun);
    let each = size(case.workload.size);
    let heading = format!("{}: {messages} of {each}{}", case.name, case.count_suffix);
    [heading].into_iter().chain(medians.0.iter().map(row)).collect()
}

impl Unit {
    fn format_value(self, value: f64) -> String {
        match self {
            Self::Whole => format!("{value:.0}"),
            Self::Ratio => format!("{value:.2}"),
            Self::Seconds if value < 1e-3 => format!("{:.1} us", value * 1e6),
            Self::Seconds if value < 1.0 => format!("{:.2} ms", value * 1e3),
            Self::Seconds => format!("{value:.2} s"),
            Self::Bytes => format!("{:.1} MB", value / 1e6),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_the_nearest_rank() {
        let hundred: Vec<_> = (1..=100).rev().collect();
        assert_eq!([0, 50, 99, 100].map(|percent| percentile(&hundred, percent)), [1, 50, 99, 100]);
        assert_eq!([percentile(&[3, 1, 2], 50), percentile(&[4, 1, 3, 2], 50)], [2, 2]);
    }
}
