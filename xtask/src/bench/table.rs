//! The figures of a run, each with its target.

use anyhow::Result;

pub struct Table {
    rows: Vec<[String; 5]>,
    is_judged: bool,
}

#[derive(Clone, Copy)]
pub enum Target<'a> {
    None,
    /// A figure to compare with, and whose it is.
    Beside(f64, &'a str),
    AtMost(f64),
    /// At most this many times that figure.
    Times(f64, f64, &'a str),
}

fn show(value: f64, unit: &str) -> String {
    let decimals =
        [100.0, 10.0, 1.0].iter().filter(|bound| value.abs() < **bound && value.fract() != 0.0).count();
    format!("{value:.decimals$} {unit}").trim_end().into()
}

impl Table {
    pub fn start(is_small: bool) -> Result<Self> {
        let field = |file: &str, key: &str| {
            let text = std::fs::read_to_string(file).unwrap_or_default();
            text.lines()
                .find_map(|line| Some(line.strip_prefix(key)?.split_once(':')?.1.trim().to_owned()))
                .unwrap_or_default()
        };
        let (cores, memory) =
            (std::thread::available_parallelism()?, super::usage::mebibytes("meminfo", "MemTotal")? / 1024.0);
        println!("{cores} cores of {}, {memory:.0} GiB", field("/proc/cpuinfo", "model name"));
        Ok(Self {
            rows: vec![["Measure", "Pinnace", "Beside", "Target", ""].map(String::from)],
            is_judged: !is_small,
        })
    }

    pub fn add(&mut self, measure: &str, value: f64, unit: &str, target: Target<'_>) {
        let beside = |other: f64, whose: &str| {
            let ratio =
                if other > 0.0 { format!(", so {}", show(value / other, "x")) } else { String::new() };
            format!("{} ({whose}){ratio}", show(other, unit))
        };
        let (beside, limit) = match target {
            Target::None => (String::new(), None),
            Target::Beside(other, whose) => (beside(other, whose), None),
            Target::AtMost(most) => (String::new(), Some((show(most, unit), most))),
            Target::Times(factor, other, whose) => {
                (beside(other, whose), Some((show(factor, "x"), factor * other)))
            }
        };
        let verdict = limit
            .as_ref()
            .filter(|_| self.is_judged)
            .map_or("", |(_, most)| if value <= *most { "met" } else { "MISSED" });
        let row = [
            measure.into(),
            show(value, unit),
            beside,
            limit.map(|(text, _)| text).unwrap_or_default(),
            verdict.into(),
        ];
        eprintln!("  {}", row.join("  ").trim_end());
        self.rows.push(row);
    }

    pub fn print(&self) {
        let width = |column: usize| self.rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        for row in &self.rows {
            let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column)));
            println!("{}", Vec::from_iter(cells).join("  ").trim_end());
        }
    }
}
