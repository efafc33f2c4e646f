//! What every HTML page shares: one file that fetches nothing, in which users' text stays text.
//!
//! A page is a [`document`] around `maud` markup, which escapes whatever it is given.

mod column;

use std::fmt::Display;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde::Serialize;
use sha2::{Digest, Sha256};
use simpler_capture::Provenance;

use crate::render::text::Printable;
pub(crate) use column::Column;

/// The style and scripts that one kind of markup needs.
pub(crate) struct Assets {
    pub(crate) style: &'static str,
    /// All of a page's scripts share one scope, and run in order once the page is parsed.
    pub(crate) scripts: &'static [&'static str],
}

/// A whole page. Its policy lets the browser use `assets` and nothing else, so `body` can have no
/// `style` attributes or event handlers.
pub(crate) fn document(title: &str, assets: &[Assets], body: &Markup) -> String {
    let mut style = include_str!("page.css").to_owned();
    style.extend(assets.iter().map(|it| it.style));
    let own = String::from_iter(assets.iter().flat_map(|it| it.scripts).copied());
    let script = (!own.is_empty())
        .then(|| [include_str!("page.js"), include_str!("viewport.js"), &own].concat());
    let policy = format!(
        "default-src 'none'; base-uri 'none'; form-action 'none'; style-src {}; script-src {}",
        hash(&style),
        script.as_deref().map_or("'none'".to_owned(), hash)
    );
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta http-equiv="Content-Security-Policy" content=(policy);
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { (Printable(title)) }
            style { (PreEscaped(style)) }
            body {
                (body)
                @if let Some(script) = script { script type="module" { (PreEscaped(script)) } }
            }
        }
    };
    page.into_string()
}

fn hash(source: &str) -> String {
    let digest = BASE64_STANDARD.encode(Sha256::digest(source));
    format!("'sha256-{digest}'")
}

/// The top of a page: what it shows, and where that came from.
pub(crate) fn heading(title: &str, input: &Path, provenance: &Provenance) -> Markup {
    html! {
        header {
            h1 { (title) }
            p {
                (Printable(input.display()))
                @for (key, value) in provenance.entries() { " · " (key) " " (Printable(value)) }
            }
        }
    }
}

pub(crate) fn warnings(warnings: impl IntoIterator<Item = impl Display>) -> Markup {
    html! { @for warning in warnings { p.warning { (Printable(warning)) } } }
}

/// An element that carries `value` to a script's `embedded`. JavaScript rounds numbers above 2^53,
/// so ids must go as strings or in halves.
pub(crate) fn embed(name: &str, value: &impl Serialize) -> Markup {
    let json = serde_json::to_string(value).expect("a page's data has only numbers and strings");
    // Only a `<` can end the element or open a comment, and JSON has none outside strings.
    let json = PreEscaped(json.replace('<', "\\u003c"));
    html! { script type="application/json" data-name=(name) { (json) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn embedded_text_cannot_end_its_element() {
        let name = "</script><!--<script>";
        let element = embed("name", &name).into_string();
        assert_eq!(element.matches('<').count(), 2, "{element}");
        let json = &element[element.find('>').unwrap() + 1..element.rfind('<').unwrap()];
        assert_eq!(serde_json::from_str::<String>(json).unwrap(), name);
    }

    #[test]
    fn the_policy_names_sources_by_their_hash() {
        // The digest of "abc" in FIPS 180.
        assert_eq!(
            hash("abc"),
            "'sha256-ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0='"
        );
        let page = document("<", &[], &html! {});
        assert!(page.contains("script-src 'none'") && page.contains("<title>&lt;</title>"));
        assert!(!page.contains("<script"));
    }
}
