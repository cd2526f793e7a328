//! Results as tables.

use super::printable;
use crate::model::wording::join;

/// A Markdown table with aligned columns, which reads as well in a terminal as in a pull request.
pub fn table(header: &[&str], rows: &[Vec<String>]) -> String {
    let escape = |cell: &String| printable(cell).replace('|', "\\|").replace('\n', " ");
    let mut lines: Vec<Vec<String>> = vec![header.iter().map(ToString::to_string).collect()];
    lines.extend(rows.iter().map(|row| row.iter().map(escape).collect()));
    let width = |column: usize| lines.iter().filter_map(|line| line.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..header.len()).map(|column| width(column).unwrap_or(0).clamp(3, 60)).collect();
    lines.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
    let line =
        |cells: &Vec<String>| join(cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")), " | ");
    join(lines.iter().map(|cells| format!("| {} |\n", line(cells))), "")
}
