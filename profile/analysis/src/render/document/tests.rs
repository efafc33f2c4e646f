use maud::Render;

use super::*;
use crate::render::text::Align::{Left, Right};

/// A document with `name` in every place that takes text.
fn holding(name: &str) -> Document {
    let mut table = Table::new([(name, Left), ("us", Right)]);
    table.row(&[&name, &12]);
    let mut document = Document::new();
    document.title(name).heading(name).paragraph(name);
    document.line(name).note(name).warning(name).command(name);
    document.fact(name, name).table(table).verbatim(name);
    document.bars([Bar::new(name, 0.1, name)]);
    document
}

#[test]
fn text_and_markdown_show_every_block() {
    let document = holding("a_b");
    let text = "a_b\n\na_b\n\na_b\na_b\na_b\na_b\n  a_b\n\na_b: a_b\n\n\
                a_b  us\n-------\na_b  12\n\na_b\n\na_b  a_b  ###\n";
    assert_eq!(document.to_string(), text);
    let markdown = "# a_b\n\n## a_b\n\na_b\na_b\n\n> a_b\n\n> a_b\n\n```text\na_b\n```\n\n\
                    - **a_b**: a_b\n\n| a_b | us |\n| --- | ---: |\n| a_b | 12 |\n\n\
                    ```text\na_b\n```\n\n```text\na_b  a_b  ###\n```\n";
    assert_eq!(document.markdown().to_string(), markdown);
}

#[test]
fn a_name_stays_text_in_every_form() {
    let document = holding("<i>\x1b");
    assert!(!document.to_string().contains('\x1b'));
    let page = document.render().into_string();
    assert_eq!(page.matches(r"&lt;i&gt;\u{1b}").count(), 14);

    for (name, escaped) in [
        ("[a](http://b)|*c*", r"\[a\](http\://b)\|\*c\*"),
        ("# _a_ `b`", r"\# \_a\_ \`b\`"),
        ("    - a", r"\- a"),
        ("12. a", r"12\. a"),
        ("12.5 us", "12.5 us"),
    ] {
        let markdown = Document::new().line(name).markdown().to_string();
        assert_eq!(markdown.trim_end(), escaped);
    }
    let fenced = Document::new().verbatim("```").markdown().to_string();
    assert_eq!(fenced, "````text\n```\n````\n");
}

#[test]
fn a_page_cuts_a_long_table_short_and_says_so() {
    let mut table = Table::new([("Task", Left)]);
    (0..1000).for_each(|task| table.row(&[&task]));
    let page = table.render().into_string();
    assert_eq!(page.matches("<td>").count(), 200);
    assert!(page.ends_with("The page leaves out 800 more rows.</p>"));
}
