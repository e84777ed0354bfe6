//! The languages of the pages. Server and browser read the same Fluent files, in `locales/`.

use std::sync::LazyLock;

use fluent_bundle::{FluentArgs, FluentResource, concurrent::FluentBundle};
use weir_model::message::Message;

/// A language in which the pages can be shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    English,
    Chinese,
}

static BUNDLES: LazyLock<[FluentBundle<FluentResource>; 2]> = LazyLock::new(|| {
    [Language::English, Language::Chinese].map(|language| {
        let mut bundle = FluentBundle::new_concurrent(language.tag().parse().into_iter().collect());
        bundle.set_use_isolating(false);
        let resource = FluentResource::try_new([language.messages(), language.options()].concat())
            .expect("the messages are well formed");
        bundle.add_resource(resource).expect("no message is given twice");
        bundle
    })
});

impl Language {
    /// The first that Weir speaks in a list such as `Accept-Language`.
    pub fn first_in(tags: &str) -> Option<Self> {
        tags.split(',').find_map(|tag| match tag.trim().split(['-', ';']).next()? {
            "en" => Some(Self::English),
            "zh" => Some(Self::Chinese),
            _ => None,
        })
    }

    pub fn tag(self) -> &'static str {
        match self {
            Self::English => "en",
            Self::Chinese => "zh-CN",
        }
    }

    pub fn other(self) -> Self {
        match self {
            Self::English => Self::Chinese,
            Self::Chinese => Self::English,
        }
    }

    fn messages(self) -> &'static str {
        match self {
            Self::English => include_str!("../locales/en/pages.ftl"),
            Self::Chinese => include_str!("../locales/zh/pages.ftl"),
        }
    }

    /// The Fluent text for options and examples. English has none: it comes from the structs and examples themselves.
    fn options(self) -> &'static str {
        match self {
            Self::English => "",
            Self::Chinese => include_str!("../locales/zh/options.ftl"),
        }
    }

    /// One of the server's messages.
    pub fn word(self, message: &Message) -> String {
        match self {
            Self::English => weir_model::message::ENGLISH.word(message).into_owned(),
            Self::Chinese => weir_model::message::CHINESE.word(message).into_owned(),
        }
    }

    /// A message, or one of its attributes as `key.attribute`.
    pub fn translate(self, key: &str, variables: Option<&FluentArgs>) -> Option<String> {
        let bundle = &BUNDLES[self as usize];
        let pattern = match key.split_once('.') {
            Some((id, attribute)) => bundle.get_message(id)?.get_attribute(attribute)?.value(),
            None => bundle.get_message(key)?.value()?,
        };
        Some(bundle.format_pattern(pattern, variables, &mut Vec::new()).into_owned())
    }
}

#[cfg(test)]
mod tests;
