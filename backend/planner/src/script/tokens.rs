//! Splits a script into statements of tokens and brackets. Each token keeps the text before it,
//! so a converted query keeps its comments and its line numbers.

use sqlparser::tokenizer::{Location, Token, TokenWithSpan};
use weir_model::{
    message::{Message, message},
    problem::Problem,
};

const MAX_DEPTH: usize = 256;

/// The words that may follow a table in `from`, and so are not its alias.
pub const AFTER_TABLE: &str = "on using join natural left right full inner cross where group having window qualify order limit fetch match_recognize ,";

/// A comment with one of these is left out, since it may be an option that was only switched off.
const SECRET_WORDS: [&str; 4] = ["password", "secret", "token", "jaas"];

/// A token, or a pair of brackets with all that is between them.
#[derive(Clone)]
pub struct Item {
    /// The blanks and comments before it.
    pub lead: String,
    pub line: u32,
    pub part: Part,
    /// What is in the `/*+ */` after it.
    pub hint: String,
}

/// What an [`Item`] holds.
#[derive(Clone)]
pub enum Part {
    /// With its text.
    Token(Token, String),
    /// The opening bracket, what is inside, and the closing bracket with the text before it.
    Brackets(char, Vec<Item>, String),
}

/// A problem in this line of the script.
pub fn at_line(line: u32, message: Message, remedy: Message) -> Problem {
    Problem::new(message!("in-line", line, message), remedy)
}

impl Item {
    fn with(&self, part: Part) -> Self {
        Self { lead: self.lead.clone(), line: self.line, part, hint: String::new() }
    }

    /// SQL that takes this item's place, and is not looked at again.
    pub fn replaced_by(&self, sql: impl Into<String>) -> Self {
        let was = self.name().unwrap_or_default().to_lowercase();
        self.with(Part::Token(Token::Placeholder(was), sql.into()))
    }

    /// Whether it has replaced a call of one of these functions.
    pub fn was(&self, names: &str) -> bool {
        matches!(self.token(), Some(Token::Placeholder(was)) if names.split(' ').any(|name| name == was))
    }

    /// A name that takes this item's place.
    pub fn renamed(&self, name: &str) -> Self {
        self.with(Part::Token(Token::make_word(name, Some('"')), quoted(name)))
    }

    /// Well-formed SQL that takes this item's place, and is looked at like the script's own.
    pub fn reread_as(&self, sql: &str) -> Vec<Self> {
        let mut items = statements(sql).unwrap_or_default().concat();
        items.iter_mut().for_each(|item| item.line = self.line);
        items.iter_mut().take(1).for_each(|first| first.lead.clone_from(&self.lead));
        items
    }

    pub fn token(&self) -> Option<&Token> {
        if let Part::Token(token, _) = &self.part { Some(token) } else { None }
    }

    /// Whether it is one of these words or signs, which blanks separate.
    pub fn is(&self, words: &str) -> bool {
        matches!(&self.part, Part::Token(_, text) if words.split(' ').any(|word| word.eq_ignore_ascii_case(text)))
    }

    pub fn name(&self) -> Option<&str> {
        if let Token::Word(word) = self.token()? { Some(&word.value) } else { None }
    }

    pub fn string(&self) -> Option<&str> {
        match self.token()? {
            Token::SingleQuotedString(text) | Token::UnicodeStringLiteral(text) => Some(text),
            _ => None,
        }
    }

    /// What is in its round brackets.
    pub fn inside(&self) -> Option<&[Item]> {
        if let Part::Brackets('(', items, _) = &self.part { Some(items) } else { None }
    }
}

pub fn statements(script: &str) -> Result<Vec<Vec<Item>>, Problem> {
    let located = |problem: Problem| at_line(problem.at.map_or(1, |at| at.line), problem.message, problem.remedy);
    let (mut signs, mut here) = (script.chars(), Location::new(1, 1));
    let mut text_until = |end: Location| {
        let mut text = String::new();
        while let Some(sign) = (here < end).then(|| signs.next()).flatten() {
            here =
                if sign == '\n' { Location::new(here.line + 1, 1) } else { Location::new(here.line, here.column + 1) };
            text.push(sign);
        }
        text.replace('\r', "")
    };
    // The brackets that are open, each with the items before it.
    let (mut open, mut items): (Vec<(Item, Vec<Item>)>, Vec<Item>) = Default::default();
    for TokenWithSpan { token, span } in weir_expr::sql::tokenize(script).map_err(located)? {
        let (lead, line, hint) =
            (without_hints(&text_until(span.start), items.last_mut()), span.start.line as u32, String::new());
        let text = text_until(span.end);
        match token {
            Token::LParen | Token::LBracket if open.len() == MAX_DEPTH => {
                return Err(at_line(line, message!("brackets-too-deep", limit = MAX_DEPTH), message!("use-views")));
            }
            Token::LParen | Token::LBracket => {
                let part = Part::Brackets(if token == Token::LParen { '(' } else { '[' }, Vec::new(), String::new());
                open.push((Item { lead, line, part, hint }, std::mem::take(&mut items)));
            }
            Token::RParen | Token::RBracket => {
                let (mut brackets, before) = open
                    .pop()
                    .ok_or_else(|| at_line(line, message!("bracket-not-open"), message!("remove-this-one")))?;
                if let Part::Brackets(_, inside, end) = &mut brackets.part {
                    (*inside, *end) = (std::mem::replace(&mut items, before), lead + &text);
                }
                items.push(brackets);
            }
            _ => items.push(Item { lead, line, part: Part::Token(token, text), hint }),
        }
    }
    without_hints(&text_until(Location::new(u64::MAX, 1)), items.last_mut());
    match open.pop() {
        Some((brackets, _)) => Err(at_line(brackets.line, message!("bracket-not-closed"), message!("close-it"))),
        None => Ok(items.split(|item| item.is(";")).filter(|items| !items.is_empty()).map(<[Item]>::to_vec).collect()),
    }
}

/// Refuses a statement that runs on into the next for lack of a semicolon. A view that nothing reads is never parsed,
/// so it would hide the next statement.
pub fn require_one_statement(items: &[Item]) -> Result<(), Problem> {
    let mut has_select = items[0].is("use drop show describe desc load unload add remove reset analyze");
    for (at, item) in items.iter().enumerate() {
        let is_nested = at == 0 || items[at - 1].is("execute begin set explain for show .") || items[0].is("explain");
        let is_second_select = item.is("select") && std::mem::replace(&mut has_select, true);
        if is_second_select || (item.is("insert create") && !is_nested) {
            return Err(at_line(item.line, message!("script-statement-runs-on"), message!("add-semicolon")));
        }
        has_select &= !item.is("union intersect except");
    }
    Ok(())
}

/// Strips hints and possible secrets from the blanks and comments between tokens, and keeps the line breaks.
/// Hints are moved to the item `before`, since they may hold a password.
fn without_hints(mut rest: &str, mut before: Option<&mut Item>) -> String {
    let mut kept = String::new();
    while let Some(start) = rest.find(|sign: char| !sign.is_whitespace()) {
        kept += &rest[..start];
        rest = &rest[start..];
        let end = if rest.starts_with("/*") { rest.find("*/").map(|end| end + 2) } else { rest.find('\n') };
        let comment;
        (comment, rest) = rest.split_at(end.unwrap_or(rest.len()));
        let hint = comment.strip_prefix("/*+").map(|hint| hint.trim_end_matches("*/"));
        hint.into_iter().zip(&mut before).for_each(|(hint, item)| item.hint += hint);
        // A comment within a comment is cut at the inner end, so its parts are left out too.
        let is_whole = comment.starts_with("--") || (comment.starts_with("/*") && !comment[2..].contains("/*"));
        if hint.is_none() && is_whole && !SECRET_WORDS.iter().any(|word| comment.to_lowercase().contains(word)) {
            kept += comment;
        } else {
            kept.extend([" "].into_iter().chain(comment.matches('\n')));
        }
    }
    kept + rest
}

/// The items as text, without what is before the first.
pub fn sql(items: &[Item]) -> String {
    fn write(items: &[Item], out: &mut String) {
        for item in items {
            out.push_str(&item.lead);
            match &item.part {
                Part::Token(_, text) => out.push_str(text),
                Part::Brackets(open, inside, end) => {
                    out.push(*open);
                    write(inside, out);
                    out.push_str(end);
                }
            }
        }
    }
    let mut out = String::new();
    write(items, &mut out);
    out.split_off(items.first().map_or(0, |first| first.lead.len()))
}

/// Parts a list at its commas, but not at those of a type such as `map<string, int>`.
pub fn list(items: &[Item]) -> Vec<&[Item]> {
    let (mut depth, mut follows_type) = (0_usize, false);
    let is_end = |item: &Item| {
        depth += usize::from(follows_type && item.is("<"));
        depth = depth.saturating_sub(usize::from(item.is(">")) + 2 * usize::from(item.is(">>")));
        follows_type = item.is("row array map multiset");
        depth == 0 && item.is(",")
    };
    items.split(is_end).filter(|part| !part.is_empty()).collect()
}

/// The first index at which `words`, which blanks separate, follow one another.
pub fn find(items: &[Item], words: &str) -> Option<usize> {
    (0..items.len()).find(|at| begins(&items[*at..], words))
}

pub fn begins(items: &[Item], words: &str) -> bool {
    words.split(' ').enumerate().all(|(at, word)| items.get(at).is_some_and(|item| item.is(word)))
}

/// Passes over these words, if they come next.
pub fn skip(items: &mut &[Item], words: &str) -> bool {
    let found = begins(items, words);
    *items = &items[if found { words.split(' ').count() } else { 0 }..];
    found
}

/// Takes a name. Of `catalog.database.table` it gives the last part.
pub fn take_name(items: &mut &[Item]) -> Option<String> {
    loop {
        let name = items.split_off_first()?.name()?;
        if !skip(items, ".") {
            return Some(name.to_owned());
        }
    }
}

/// The names in `(a, b)`.
pub fn names(brackets: &Item) -> Option<Vec<String>> {
    list(brackets.inside()?)
        .into_iter()
        .map(|name| if let [name] = name { name.name().map(str::to_owned) } else { None })
        .collect()
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The parts that `union` and the like join.
pub fn selects(items: &[Item]) -> Vec<std::ops::Range<usize>> {
    let joints = (0..items.len()).filter(|at| items[*at].is("union intersect except"));
    let bounds: Vec<usize> = [0].into_iter().chain(joints).chain([items.len()]).collect();
    bounds.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

pub fn is_query(items: &[Item]) -> bool {
    items.first().is_some_and(|first| first.is("select with values"))
}

/// Where a `select` has its `from`, which is not that of `is distinct from`.
pub fn from_clause(items: &[Item]) -> Option<usize> {
    (1..items.len()).find(|at| items[*at].is("from") && !items[at - 1].is("distinct"))
}

pub fn take_alias(items: &mut &[Item]) -> Option<String> {
    skip(items, "as");
    items.first().filter(|item| item.name().is_some() && !item.is(AFTER_TABLE))?;
    take_name(items)
}

/// What a query calls the table with which these items begin.
pub fn first_alias(items: &[Item]) -> Option<String> {
    let (table, mut rest) = items.split_first()?;
    rest = &rest[usize::from(rest.first().and_then(Item::inside).is_some())..];
    take_alias(&mut rest).or(table.name().map(str::to_owned))
}

/// Passes over `for system_time as of` with its time, which may be a call, if that comes next.
pub fn take_version(items: &mut &[Item]) {
    if skip(items, "for system_time as of") {
        take_name(items);
        *items = &items[usize::from(items.first().and_then(Item::inside).is_some())..];
    }
}

/// Puts the table `other` in place of the one at `at`. The query keeps its name for the table, as an alias.
pub fn substitute(items: &mut Vec<Item>, at: usize, other: &str) {
    let (own, mut rest) = (items[at].clone(), &items[at + 1..]);
    take_version(&mut rest);
    let end = items.len() - rest.len();
    if take_alias(&mut rest).is_none() && !(at > 0 && items[at - 1].is("table")) {
        items.insert(end, Item { lead: " ".to_owned(), hint: String::new(), ..own.clone() });
    }
    items[at] = own.renamed(other);
}
