//! Turns declarations, ours or bindgen's, into code that has the compiler measure them.

use std::collections::HashSet;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Fields, FnArg, ForeignItem, Ident, Item, ItemForeignMod, ItemStruct, UseTree};

/// An expression for the test's `Facts` about the items of `code` that `module` mentions.
pub(crate) fn of(code: &str, module: &str) -> TokenStream {
    let words = module.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let words: HashSet<_> = words.collect();
    let items = syn::parse_file(code).expect("the code is Rust").items;
    let named = items.iter().flat_map(|item| measure(item, &items));
    let calls = named.filter_map(|(name, call)| match name {
        Some(name) if !words.contains(name.to_string().as_str()) => None,
        _ => Some(call),
    });
    quote!({ let mut facts = Facts::default(); #(facts.#calls;)* facts })
}

/// A call of a method of `Facts`, with the name of the item if only some of its kind are wanted.
type Call = (Option<Ident>, TokenStream);

fn measure(item: &Item, items: &[Item]) -> Vec<Call> {
    match item {
        Item::Const(item) => {
            let name = &item.ident;
            let call = quote!(constant(stringify!(#name), #name));
            vec![(Some(name.clone()), call)]
        }
        Item::Struct(item) => layout(&item.ident, item),
        Item::Type(item) => alias(&item.ident, &item.ty.to_token_stream(), items),
        // This is how bindgen gives the typedef of an enum.
        Item::Use(item) => match &item.tree {
            UseTree::Path(path) => match &*path.tree {
                UseTree::Rename(to) => alias(&to.rename, &to.ident.to_token_stream(), items),
                _ => Vec::new(),
            },
            _ => Vec::new(),
        },
        Item::Union(item) => {
            let name = &item.ident;
            vec![(None, quote!(union::<#name>()))]
        }
        Item::ForeignMod(block) => signatures(block),
        // The blocks of `table!` are written as foreign items.
        Item::Macro(table) => (table.mac.tokens.clone().into_iter())
            .filter_map(|token| syn::parse2(quote!(extern "C" #token)).ok())
            .flat_map(|block| signatures(&block))
            .collect(),
        _ => Vec::new(),
    }
}

/// A typedef of a struct stands for the struct, whose tag this crate does not use.
fn alias(name: &Ident, target: &TokenStream, items: &[Item]) -> Vec<Call> {
    let tagged = items.iter().find_map(|item| match item {
        Item::Struct(item) if item.ident == target.to_string() => Some(layout(name, item)),
        _ => None,
    });
    let plain = quote!(alias::<#name>(stringify!(#name)));
    tagged.unwrap_or_else(|| vec![(Some(name.clone()), plain)])
}

/// A struct without named fields is opaque, and has no layout to compare.
fn layout(name: &Ident, item: &ItemStruct) -> Vec<Call> {
    let Fields::Named(fields) = &item.fields else {
        return Vec::new();
    };
    let fields = fields.named.iter().map(|field| {
        let ty = &field.ty;
        let field = &field.ident;
        let offset = quote!(std::mem::offset_of!(#name, #field));
        quote!(field::<#ty>(stringify!(#name), stringify!(#field), #offset))
    });
    let calls = fields.chain([quote!(size::<#name>(stringify!(#name)))]);
    calls.map(|call| (Some(name.clone()), call)).collect()
}

fn signatures(block: &ItemForeignMod) -> Vec<Call> {
    let functions = block.items.iter().filter_map(|item| match item {
        ForeignItem::Fn(function) => Some(&function.sig),
        _ => None,
    });
    let calls = functions.map(|function| {
        let name = &function.ident;
        let result = &function.output;
        let params = function.inputs.iter().filter_map(|param| match param {
            FnArg::Typed(param) => Some(&param.ty),
            FnArg::Receiver(_) => None,
        });
        let more = function.variadic.as_ref().map(|_| quote!(...));
        let pointer = quote!(extern "C" fn(#(#params,)* #more) #result);
        let call = quote!(function::<#pointer>(stringify!(#name)));
        (Some(name.clone()), call)
    });
    calls.collect()
}
