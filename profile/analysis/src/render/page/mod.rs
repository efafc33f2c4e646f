//! What every HTML page shares: one file that fetches nothing, in which users' text stays text.
//!
//! A page is a [`document`] around fragments of markup. Each kind of fragment has its [`Assets`].

use std::fmt::{self, Display};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use sha2::{Digest, Sha256};
use simpler_capture::Provenance;

use crate::render::text::Markup;

/// The style and scripts that one kind of fragment needs.
pub(crate) struct Assets {
    pub(crate) style: &'static str,
    /// These share one scope, and can use what `page.js` defines. They run once the page is parsed.
    pub(crate) scripts: &'static [&'static str],
}

/// A whole page. Its policy lets the browser use `assets` and nothing else, so `body` can have no
/// `style` attributes or event handlers.
pub(crate) fn document(title: &str, assets: &[Assets], body: impl Display) -> impl Display {
    let mut style = include_str!("page.css").to_owned();
    style.extend(assets.iter().map(|it| it.style));
    let scripted = assets.iter().filter(|it| !it.scripts.is_empty());
    let blocks: String = scripted
        .map(|it| ["{\n", &it.scripts.concat(), "}\n"].concat())
        .collect();
    let script = (!blocks.is_empty()).then(|| [include_str!("page.js"), &blocks].concat());
    fmt::from_fn(move |f| {
        writeln!(f, "<!doctype html><html lang='en'><meta charset='utf-8'>")?;
        writeln!(
            f,
            "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; \
             base-uri 'none'; form-action 'none'; style-src {}; script-src {}\">",
            hash(&style),
            script.as_deref().map_or("'none'".to_owned(), hash)
        )?;
        writeln!(
            f,
            "<meta name='viewport' content='width=device-width, initial-scale=1'>"
        )?;
        writeln!(f, "<title>{}</title><style>{style}</style>", Markup(title))?;
        write!(f, "{body}")?;
        (script.iter())
            .try_for_each(|script| writeln!(f, "<script type='module'>{script}</script>"))
    })
}

fn hash(source: &str) -> String {
    format!(
        "'sha256-{}'",
        BASE64_STANDARD.encode(Sha256::digest(source))
    )
}

/// The top of a page: what it shows, where that came from, and what is wrong with it.
pub(crate) fn heading(
    title: &str,
    input: &Path,
    provenance: &Provenance,
    warnings: &[String],
) -> impl Display {
    fmt::from_fn(move |f| {
        write!(
            f,
            "<header><h1>{}</h1><p>{}",
            Markup(title),
            Markup(input.display())
        )?;
        for (key, value) in provenance.entries() {
            write!(f, " · {key} {}", Markup(value))?;
        }
        writeln!(f, "</p></header>")?;
        (warnings.iter()).try_for_each(|it| writeln!(f, "<p class='warning'>{}</p>", Markup(it)))
    })
}

/// An element that carries `value` to a script's `embedded`. JavaScript rounds numbers above 2^53,
/// so ids must go as strings or in halves.
pub(crate) fn embed(value: &impl Serialize) -> impl Display {
    fmt::from_fn(move |f| {
        // Only a `<` can end the element or open a comment, and JSON has none outside strings.
        let json = serde_json::to_string(value).map_err(|_| fmt::Error)?;
        let json = json.replace('<', "\\u003c");
        writeln!(f, "<script type='application/json'>{json}</script>")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn embedded_text_cannot_end_its_element() {
        let name = "</script><!--<script>";
        let element = embed(&name).to_string();
        assert_eq!(element.matches('<').count(), 2, "{element}");
        let json = &element[element.find('"').unwrap()..element.rfind('<').unwrap()];
        assert_eq!(serde_json::from_str::<String>(json).unwrap(), name);
    }

    #[test]
    fn the_policy_names_sources_by_their_hash() {
        // The digest of "abc" in FIPS 180.
        assert_eq!(
            hash("abc"),
            "'sha256-ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0='"
        );
        let page = document("<", &[], "").to_string();
        assert!(page.contains("script-src 'none'") && page.contains("<title>&#60;</title>"));
        assert!(!page.contains("<script"));
    }
}
