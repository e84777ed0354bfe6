//! What Weir tells its users: a code with named arguments, which is put into words only where somebody reads it.
//!
//! The wordings are the Fluent files in `messages/`. `Display` gives the English one.

pub mod json;
#[cfg(test)]
mod tests;
mod wordings;

use std::{cell::Cell, fmt, io, sync::Arc};

pub use self::wordings::{CHINESE, ENGLISH, Wordings};

/// Something to tell a user, kept so that it can be worded in the reader's language.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Message(Form);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Form {
    /// The same in every language: a name, a value, or what a foreign server or library says.
    Verbatim(Box<str>),
    /// Behind a thin pointer, the arguments leave a `Result` with a message as small as one with a `String`.
    Coded(&'static str, Option<Arc<Vec<Argument>>>),
}

type Argument = (&'static str, Message);

/// Makes a message: `message!("not-found", kind, name = stream.name)`.
///
/// An argument that is [`Worded`] stays a message. Any other is taken verbatim, as it displays.
#[doc(hidden)]
#[macro_export]
macro_rules! __message {
    ($code:literal $(,)?) => {
        $crate::message::Message::bare($code)
    };
    ($code:literal, $($name:ident $(= $value:expr)?),+ $(,)?) => {{
        #[allow(unused_imports)]
        use $crate::message::{AsText as _, AsWorded as _};
        let arguments = vec![$((stringify!($name), $crate::__message!(@given $name $($value)?).argument())),+];
        $crate::message::Message::with($code, arguments)
    }};
    (@given $name:ident) => { (&$crate::message::Given(&$name)) };
    (@given $name:ident $value:expr) => { (&$crate::message::Given(&$value)) };
}
pub use __message as message;

impl Message {
    #[doc(hidden)]
    pub const fn bare(code: &'static str) -> Self {
        Self(Form::Coded(code, None))
    }

    #[doc(hidden)]
    pub fn with(code: &'static str, mut arguments: Vec<Argument>) -> Self {
        // Sorted, so that a message equals its stored copy whatever order the arguments came in.
        arguments.sort_unstable_by_key(|(name, _)| *name);
        Self(Form::Coded(code, (!arguments.is_empty()).then(|| Arc::new(arguments))))
    }

    /// Text that no language changes.
    pub fn verbatim<M>(text: impl fmt::Display + NotWorded<M>) -> Self {
        Self(Form::Verbatim(text.to_string().into()))
    }

    pub fn code(&self) -> Option<&'static str> {
        if let Form::Coded(code, _) = self.0 { Some(code) } else { None }
    }

    fn arguments(&self) -> &[Argument] {
        if let Form::Coded(_, Some(arguments)) = &self.0 { arguments } else { &[] }
    }

    pub fn argument(&self, name: &str) -> Option<&Self> {
        self.arguments().iter().find(|argument| argument.0 == name).map(|argument| &argument.1)
    }

    /// The bytes of text that it holds.
    pub fn size(&self) -> usize {
        match &self.0 {
            Form::Verbatim(text) => text.len(),
            Form::Coded(..) => self.arguments().iter().map(|(name, value)| name.len() + value.size()).sum(),
        }
    }

    /// Whether its verbatim text has `part`, as a foreign server's error may.
    pub fn mentions(&self, part: &str) -> bool {
        match &self.0 {
            Form::Verbatim(text) => text.contains(part),
            Form::Coded(..) => self.arguments().iter().any(|(_, value)| value.mentions(part)),
        }
    }

    /// Changes all its verbatim text.
    pub fn map_text(&self, change: &impl Fn(&str) -> String) -> Self {
        match &self.0 {
            Form::Verbatim(text) => Self(Form::Verbatim(change(text).into())),
            Form::Coded(code, _) => {
                Self::with(code, self.arguments().iter().map(|(name, value)| (*name, value.map_text(change))).collect())
            }
        }
    }

    /// Makes one message of many, with `pair` to say what stands between two. It halves the list, so that a long
    /// one does not nest deeper than a reader of JSON allows.
    pub fn join(messages: &[Self], pair: fn(Self, Self) -> Self) -> Self {
        match messages {
            [] => Self::default(),
            [only] => only.clone(),
            _ => {
                let (first, rest) = messages.split_at(messages.len() / 2);
                pair(Self::join(first, pair), Self::join(rest, pair))
            }
        }
    }

    /// Appends `more`, which brings its own punctuation.
    pub fn and(self, more: Self) -> Self {
        message!("continued", message = self, more)
    }

    /// Joins messages with commas.
    pub fn list(messages: impl IntoIterator<Item = Self>) -> Self {
        Self::join(&Vec::from_iter(messages), |first, rest| message!("list", first, rest))
    }

    /// The English text, for a library whose errors hold only text. The message itself is kept in a thread-local, from
    /// which [`Self::caught`] recovers it.
    pub fn thrown(self) -> String {
        let text = self.to_string();
        THROWN.set(Some(self));
        text
    }

    /// As a deserializer's error.
    pub fn raise<E: serde::de::Error>(self) -> E {
        E::custom(self.thrown())
    }

    /// Turns a library's error into a message, recovering any message that was [thrown](Self::thrown) into it.
    pub fn caught(error: impl fmt::Display) -> Self {
        let text = error.to_string();
        let around = THROWN.take().and_then(|thrown| Some((text.split_once(&thrown.to_string())?, thrown)));
        match around {
            Some((("", ""), thrown)) => thrown,
            Some(((before, after), message)) => message!("surrounded", before, message, after),
            None => Self::verbatim(text),
        }
    }
}

thread_local! {
    static THROWN: Cell<Option<Message>> = const { Cell::new(None) };
}

/// No words, for a part of a sentence that may be left out.
impl Default for Message {
    fn default() -> Self {
        Self(Form::Verbatim(Box::default()))
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&ENGLISH.word(self))
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ENGLISH.word(self).fmt(f)
    }
}

impl std::error::Error for Message {}

/// Recovers the message that an I/O error wraps, or else takes the error's text verbatim.
impl From<io::Error> for Message {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::verbatim)
    }
}

/// What can be said as a message.
pub trait Worded {
    fn message(&self) -> Message;
}

impl Worded for Message {
    fn message(&self) -> Message {
        self.clone()
    }
}

impl<T: Worded + ?Sized> Worded for &T {
    fn message(&self) -> Message {
        T::message(self)
    }
}

/// An argument of [`message!`]. A call on a reference to it finds [`AsWorded`] first, and else [`AsText`].
#[doc(hidden)]
pub struct Given<'a, T: ?Sized>(pub &'a T);

/// Passes an argument that has a message of its own, so that it is translated too.
#[doc(hidden)]
pub trait AsWorded {
    fn argument(&self) -> Message;
}

impl<T: Worded + ?Sized> AsWorded for Given<'_, T> {
    fn argument(&self) -> Message {
        self.0.message()
    }
}

/// Passes any other argument as its `Display` text.
#[doc(hidden)]
pub trait AsText {
    fn argument(&self) -> Message;
}

impl<T: fmt::Display + ?Sized> AsText for &Given<'_, T> {
    fn argument(&self) -> Message {
        Message(Form::Verbatim(self.0.to_string().into()))
    }
}

/// Keeps what has a code from being taken verbatim, and so from staying English: for a [`Worded`] type both
/// implementations fit, and the call does not compile.
pub trait NotWorded<M> {}

impl<T> NotWorded<()> for T {}

impl<T: Worded> NotWorded<Message> for T {}
