//! Keeps a value that stands within a SQL string from ending that string.

/// What the text around a reference is written in.
#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Text,
    /// Weir's own SQL, or Flink's.
    Sql,
    /// A query that a database runs. It may follow the standard's rules for strings and comments, or MySQL's.
    DatabaseSql,
}

/// A text that is put together from what its author wrote and from values.
pub struct Escaper {
    pub text: String,
    language: Language,
    standard: Scanner,
    mysql: Scanner,
}

impl Escaper {
    pub fn new(language: Language) -> Self {
        let mysql = Scanner { is_mysql: true, ..Scanner::default() };
        Self { text: String::new(), language, standard: Scanner::default(), mysql }
    }

    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
        for sign in text.chars() {
            self.standard.read(sign);
            self.mysql.read(sign);
        }
    }

    /// The value as it has to be written next. `None` if no spelling is sure to be read as that value.
    pub fn escaped(&self, value: &str) -> Option<String> {
        if self.language == Language::Text || !value.contains(['\'', '\\']) {
            return Some(value.to_owned());
        }
        let standard = self.standard.escaped(value)?;
        (self.language == Language::Sql || self.mysql.escaped(value)? == standard).then_some(standard)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Context {
    #[default]
    Code,
    /// Within a string or a name that this quote ends.
    Quoted(char),
    AfterBackslash(char),
    DollarQuoted,
    LineComment,
    /// Within so many nested comments.
    BlockComment(u32),
}

/// Follows SQL just far enough to know where its strings are.
#[derive(Default)]
struct Scanner {
    is_mysql: bool,
    context: Context,
    /// Whether a backslash escapes within the quotes that were last opened.
    backslash_escapes: bool,
    last_signs: [char; 2],
}

impl Scanner {
    fn read(&mut self, sign: char) {
        use Context::*;
        let [before_last, last] = self.last_signs;
        let next = match (self.context, last, sign) {
            // A doubled quote goes on with the same string.
            (Code, '\'', '\'') => Quoted(sign),
            (Code, _, '\'' | '"' | '`') => {
                // As in `E'a\n'` and `U&'\0061'`, but not in `date'2026-03-01'`.
                let has_prefix = match (before_last, last) {
                    ('u' | 'U', '&') => true,
                    (_, 'e' | 'E') => !before_last.is_alphanumeric() && before_last != '_',
                    _ => false,
                };
                self.backslash_escapes = if self.is_mysql { sign != '`' } else { sign == '\'' && has_prefix };
                Quoted(sign)
            }
            (Code, '$', '$') if !self.is_mysql => DollarQuoted,
            (Code, '-', '-') => LineComment,
            (Code, _, '#') if self.is_mysql => LineComment,
            (Code, '/', '*') => BlockComment(1),
            (Quoted(quote), _, '\\') if self.backslash_escapes => AfterBackslash(quote),
            (Quoted(quote), ..) if sign == quote => Code,
            (AfterBackslash(quote), ..) => Quoted(quote),
            (DollarQuoted, '$', '$') | (LineComment, _, '\n') | (BlockComment(1), '*', '/') => Code,
            (BlockComment(depth), '*', '/') => BlockComment(depth - 1),
            (BlockComment(depth), '/', '*') if !self.is_mysql => BlockComment(depth + 1),
            (same, ..) => same,
        };
        // A character that has changed the context cannot begin another pair, so `/*/` does not close its comment.
        let is_spent = next != self.context && sign != '\'';
        (self.context, self.last_signs) = (next, [last, if is_spent { ' ' } else { sign }]);
    }

    fn escaped(&self, value: &str) -> Option<String> {
        match self.context {
            Context::Quoted('\'') if self.backslash_escapes => Some(value.replace('\\', r"\\").replace('\'', "''")),
            Context::Quoted('\'') => Some(value.replace('\'', "''")),
            Context::AfterBackslash('\'') => None,
            _ => Some(value.to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn escaped(language: Language, before: &str, value: &str) -> Option<String> {
        let mut escaper = Escaper::new(language);
        escaper.push(before);
        escaper.escaped(value)
    }

    #[test]
    fn a_value_is_escaped_only_within_a_string() {
        let (value, in_string, in_escape_string) = (r"a\'b", r"a\''b", r"a\\''b");
        for (before, expected) in [
            ("city = '", in_string),
            ("city like'it''s ", in_string),
            (r"a = 'c:\' and b = '", in_string),
            ("-- it's\n/* it's /* a */ it's */ /*/ it's */ \"it's\" = `it's` || $$it's$$ || '", in_string),
            (r"a = E'it\'s ''", in_escape_string),
            ("a = U&'", in_escape_string),
            ("", value),
            ("a = 'x' and ", value),
            ("-- '", value),
        ] {
            assert_eq!(escaped(Language::Sql, before, value).as_deref(), Some(expected), "{before}");
        }
        assert_eq!(escaped(Language::Sql, r"E'\", value), None);
        assert_eq!(escaped(Language::Text, "'", value).as_deref(), Some(value));
    }

    #[test]
    fn what_databases_would_read_differently_is_refused() {
        for (before, value, expected) in [
            ("a = '", "it's", Some("it''s")),
            ("a = '", r"c:\", None),
            (r"a = 'it\'s' and b = '", "it's", None),
            ("# it's\na = '", "it's", None),
            ("# it's\na = '", "plain", Some("plain")),
            ("where ", r"a like 'x\_'", Some(r"a like 'x\_'")),
        ] {
            assert_eq!(escaped(Language::DatabaseSql, before, value).as_deref(), expected, "{before}{value}");
        }
    }
}
