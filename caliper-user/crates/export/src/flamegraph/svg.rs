//! Laying out and drawing a call tree. The picture is whole without its script, which adds zoom and
//! search. The script is a constant: names reach it only as the text of elements.

use std::fmt::{self, Display};
use std::io::Write;

use anyhow::Result;
use caliper_base::text::sanitize;
use caliper_profile::call_tree::CallTree;
use caliper_report::numbers::counted;
use caliper_report::shorten;

const SCRIPT: &str = include_str!("script.js");
const STYLE: &str = include_str!("style.css");

/// In pixels. The script fits the width to the window.
const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 12.0;
const HEAD: usize = 104;
const ROW: usize = 18;
const CHARACTER: f64 = 7.25;
/// A narrower box is left out, which bounds the file at this many boxes in a row.
const LEAST_SHARE: f64 = 1.0 / 10_000.0;

/// Hue in degrees; saturation and lightness in percent.
#[derive(Clone, Copy)]
pub struct Color(pub f64, pub f64, pub f64);

/// What a box shows besides its name.
pub struct Look {
    /// Must hold no parenthesis: the script finds the end of the name by it.
    pub figures: String,
    pub module: Option<String>,
    pub color: Color,
}

pub struct Chart<'a> {
    pub title: String,
    pub facts: Vec<String>,
    pub legend: &'a [(Color, &'a str)],
    pub tree: &'a CallTree,
    /// Of each node with all below it.
    pub widths: Vec<f64>,
}

/// A box's place, as shares of the whole width.
struct Placed {
    node: u32,
    depth: usize,
    left: f64,
    width: f64,
}

impl Chart<'_> {
    /// `name` is given a step of the tree, and `look` a node.
    pub fn draw<'n>(
        mut self,
        out: &mut dyn Write,
        name: impl Fn(u32) -> &'n str,
        look: impl Fn(u32) -> Look,
    ) -> Result<()> {
        let name = |node: u32| self.tree.step(node).map_or("all", &name);
        let boxes = self.place(name);
        let hidden = self.widths.iter().filter(|&&width| width > 0.0).count() - boxes.len();
        if hidden > 0 {
            let frames = counted(hidden, "frame");
            self.facts.push(format!("{frames} under 0.01% left out"));
        }
        let rows = boxes.iter().map(|drawn| drawn.depth + 1).max().unwrap_or(1);
        let height = HEAD + rows * ROW + MARGIN as usize;
        let inner = WIDTH - 2.0 * MARGIN;
        writeln!(
            out,
            r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}">
<title>{}</title>
<style>{STYLE}</style>
<rect width="100%" height="100%" fill="white"/>
<svg id="frames" x="{MARGIN}" y="{HEAD}" width="{inner}">"#,
            Text(&self.title)
        )?;
        if boxes.is_empty() {
            writeln!(out, r#"<text y="13">There are no samples.</text>"#)?;
        }
        for placed in &boxes {
            draw_box(out, placed, name(placed.node), &look(placed.node))?;
        }
        writeln!(out, "</svg>")?;
        self.draw_head(out)?;
        Ok(writeln!(
            out,
            "<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>"
        )?)
    }

    /// Depth first, and siblings by name, so that graphs of like runs look alike.
    fn place<'n>(&self, name: impl Fn(u32) -> &'n str) -> Vec<Placed> {
        let whole = self.widths[0];
        if whole <= 0.0 {
            return Vec::new();
        }
        let share = |node: u32| self.widths[node as usize] / whole;
        let nodes = 1..self.widths.len() as u32;
        let mut drawn: Vec<u32> = nodes.filter(|&node| share(node) >= LEAST_SHARE).collect();
        drawn.sort_by_key(|&node| (self.tree.parent(node), name(node)));
        let mut boxes = Vec::new();
        let mut waiting = vec![(CallTree::ROOT, 0, 0.0)];
        while let Some((node, depth, left)) = waiting.pop() {
            let width = share(node);
            boxes.push(Placed {
                node,
                depth,
                left,
                width,
            });
            let first = drawn.partition_point(|&other| self.tree.parent(other) < node);
            let children = drawn[first..].iter();
            let (mut left, before) = (left, waiting.len());
            for &child in children.take_while(|&&other| self.tree.parent(other) == node) {
                waiting.push((child, depth + 1, left));
                left += share(child);
            }
            waiting[before..].reverse();
        }
        boxes
    }

    fn draw_head(&self, out: &mut dyn Write) -> Result<()> {
        writeln!(
            out,
            r#"<g id="head">
<rect width="100%" height="{}" fill="white"/>
<text id="title" x="{MARGIN}" y="26">{}</text>
<text class="prose" x="{MARGIN}" y="47">{}</text>
<text id="detail" x="{MARGIN}" y="94"></text>"#,
            HEAD - 2,
            Text(&shorten::end_cut(&sanitize(&self.title), 110)),
            Text(&self.facts.join(" \u{b7} ")),
        )?;
        let mut x = MARGIN;
        for (color, label) in self.legend {
            writeln!(
                out,
                r#"<rect x="{x}" y="59" width="12" height="12" rx="2" fill="{color}"/><text class="prose" x="{}" y="69">{label}</text>"#,
                x + 17.0
            )?;
            x += 34.0 + 7.0 * label.len() as f64;
        }
        Ok(writeln!(out, "</g>")?)
    }
}

/// An inner `svg` element clips its label, whatever the font.
fn draw_box(out: &mut dyn Write, placed: &Placed, name: &str, look: &Look) -> Result<()> {
    let name = sanitize(name);
    let room = ((placed.width * (WIDTH - 2.0 * MARGIN) - 6.0) / CHARACTER) as usize;
    let label = match name.len() {
        length if room < length.min(5) => String::new(),
        _ => shorten::end_cut(&name, room),
    };
    write!(
        out,
        r#"<svg x="{:.6}%" y="{}" width="{:.6}%" height="{ROW}"><title>{} ({})"#,
        placed.left * 100.0,
        placed.depth * ROW,
        placed.width * 100.0,
        Text(&name),
        Text(&look.figures),
    )?;
    if let Some(module) = &look.module {
        write!(out, "\n{}", Text(module))?;
    }
    Ok(writeln!(
        out,
        r#"</title><rect width="100%" height="{ROW}" rx="2" fill="{}"/><text x="4" y="13">{}</text></svg>"#,
        look.color,
        Text(&label),
    )?)
}

pub const NEUTRAL: Color = Color(220.0, 10.0, 86.0);

impl Color {
    /// A near colour that depends only on the name, which sets neighbours apart.
    pub fn varied(self, name: &str) -> Self {
        let [a, b, ..] = xxhash_rust::xxh3::xxh3_64(name.as_bytes()).to_le_bytes();
        let spread = |byte: u8| f64::from(byte) / 127.5 - 1.0;
        Self(self.0 + 5.0 * spread(a), self.1, self.2 + 5.0 * spread(b))
    }
}

/// As `#rrggbb`, which every renderer knows.
impl Display for Color {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (hue, lightness) = (self.0, self.2 / 100.0);
        let reach = self.1 / 100.0 * lightness.min(1.0 - lightness);
        out.write_str("#")?;
        [0.0, 8.0, 4.0].iter().try_for_each(|offset| {
            let turn = (offset + hue / 30.0) % 12.0;
            let level = lightness - reach * (turn - 3.0).min(9.0 - turn).clamp(-1.0, 1.0);
            write!(out, "{:02x}", (level * 255.0).round() as u8)
        })
    }
}

/// Untrusted text, as the content of an element.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        sanitize(self.0).chars().try_for_each(|c| match c {
            '&' => out.write_str("&amp;"),
            '<' => out.write_str("&lt;"),
            '>' => out.write_str("&gt;"),
            '"' => out.write_str("&quot;"),
            // XML has no way to write these two.
            '\u{fffe}' | '\u{ffff}' => c.escape_default().fmt(out),
            _ => fmt::Write::write_char(out, c),
        })
    }
}
