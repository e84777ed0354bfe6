//! One function in an interpreter of its own, which can reach nothing outside and counts what a row may use.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::{Duration, Instant},
};

use rquickjs::{
    CatchResultExt, CaughtError, Coerced, Context, Ctx, Filter, Persistent, Runtime, Value,
    context::intrinsic::{Date, Eval, Json, MapSet, Promise, RegExp, RegExpCompiler, TypedArrays},
};
use weir_model::{
    message::{Message, message},
    topology::Function,
};

use crate::{eval::Outcome, shortened};

const MAX_MEMORY_BYTES: usize = 32 << 20;
const MAX_STACK_BYTES: usize = 1 << 20;
/// The interpreter asks whether to go on after every 10,000 steps, which are jumps and calls.
const MAX_POLLS: u32 = 100;
/// A time limit besides the step limit, since one step can be slow.
/// A pause of the whole process counts as one second at most.
const MAX_TIME: Duration = Duration::from_secs(3);

const KEPT_PER_THREAD: usize = 100;

/// Why a call has no result.
pub enum Stop {
    Thrown(rquickjs::Error),
    Refused(Message),
}

impl From<rquickjs::Error> for Stop {
    fn from(error: rquickjs::Error) -> Self {
        Self::Thrown(error)
    }
}

impl From<Message> for Stop {
    fn from(cause: Message) -> Self {
        Self::Refused(cause)
    }
}

/// What the current row has used.
#[derive(Clone, Copy, Default)]
struct Usage {
    polls: u32,
    time: Duration,
    last_poll: Option<Instant>,
}

impl Usage {
    fn polled(self) -> Self {
        let passed = self.last_poll.map_or(Duration::ZERO, |last| last.elapsed().min(Duration::from_secs(1)));
        Self { polls: self.polls + 1, time: self.time + passed, last_poll: Some(Instant::now()) }
    }

    fn is_over(self) -> bool {
        self.polls > MAX_POLLS || self.time >= MAX_TIME
    }
}

/// One compiled function, with its interpreter.
pub struct Sandbox {
    /// Declared first, since it must be dropped before its context.
    compiled: Persistent<rquickjs::Function<'static>>,
    context: Context,
    usage: Rc<Cell<Usage>>,
    globals: usize,
}

impl Sandbox {
    /// Compiles the function, or says what is wrong with its text.
    pub fn new(function: &Function) -> Result<Self, Message> {
        let unavailable = |_| message!("javascript-not-started");
        let (runtime, usage) = (Runtime::new().map_err(unavailable)?, Rc::<Cell<Usage>>::default());
        runtime.set_memory_limit(MAX_MEMORY_BYTES);
        runtime.set_max_stack_size(MAX_STACK_BYTES);
        let polled = usage.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || {
            polled.update(Usage::polled);
            polled.get().is_over()
        })));
        let context =
            Context::custom::<(Date, Eval, RegExpCompiler, RegExp, Json, MapSet, TypedArrays, Promise)>(&runtime)
                .map_err(unavailable)?;
        let parameters = function.args.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let source = format!("({parameters}) {{ {}\n}}", function.js);
        let (compiled, globals) = context.with(|context| {
            let compile = || {
                check_syntax(&context, &source)?;
                context.eval::<(), _>(include_str!("prelude.js"))?;
                Ok(context.eval::<rquickjs::Function<'_>, _>(format!("Object.freeze(function {source})"))?)
            };
            let compiled = compile().map_err(|stop| explain(&context, stop, usage.get()))?;
            Ok::<_, Message>((Persistent::save(&context, compiled), count_globals(&context)))
        })?;
        Ok(Self { compiled, context, usage, globals })
    }

    /// Runs `call` for one row. An interpreter cannot pass between threads, so each has its own, found by `key`.
    pub fn of_this_thread(
        key: u128,
        function: &Function,
        call: impl for<'js> FnOnce(&Ctx<'js>, rquickjs::Function<'js>) -> Result<(), Stop>,
    ) -> Outcome {
        thread_local! {
            static SANDBOXES: RefCell<Vec<(u128, Sandbox)>> = const { RefCell::new(Vec::new()) };
        }
        SANDBOXES.with_borrow_mut(|sandboxes| {
            let at = match sandboxes.iter().position(|(known, _)| *known == key) {
                Some(at) => at,
                None => {
                    sandboxes.truncate(KEPT_PER_THREAD - 1);
                    sandboxes.insert(0, (key, Self::new(function)?));
                    0
                }
            };
            let (outcome, is_as_new) = sandboxes[at].1.run(call);
            if !is_as_new {
                sandboxes.remove(at);
            }
            outcome
        })
    }

    /// Runs `call`. Also gives whether the sandbox is clean for the next row: no new globals, and no pending jobs.
    fn run(
        &self,
        call: impl for<'js> FnOnce(&Ctx<'js>, rquickjs::Function<'js>) -> Result<(), Stop>,
    ) -> (Outcome, bool) {
        self.usage.take();
        let (outcome, globals) = self.context.with(|context| {
            let called = self.compiled.clone().restore(&context).map_err(Stop::from).and_then(|it| call(&context, it));
            (called.map_err(|stop| explain(&context, stop, self.usage.get())), count_globals(&context))
        });
        // What a row that was stopped has built must not count against the next.
        if outcome
            .as_ref()
            .is_err_and(|cause| matches!(cause.code(), Some("javascript-out-of-memory" | "javascript-too-slow")))
        {
            self.context.runtime().run_gc();
        }
        (outcome, globals == self.globals && !self.context.runtime().is_job_pending())
    }
}

/// Checks the syntax without running the code. A body that closes its own brace could run code outside the function,
/// so the source must parse in three different contexts, which no such body does.
fn check_syntax(context: &Ctx<'_>, source: &str) -> Result<(), Stop> {
    for (at, (before, after)) in [("(function ", ")"), ("({ f", "})"), ("(class { f", "})")].into_iter().enumerate() {
        match context.eval::<(), _>(format!("throw 0; {before}{source}{after}")).catch(context) {
            Err(CaughtError::Value(thrown)) if thrown.is_number() => {}
            Err(error) if at == 0 => return Err(error.throw(context).into()),
            _ => return Err(Stop::Refused(message!("javascript-braces"))),
        }
    }
    Ok(())
}

fn count_globals(context: &Ctx<'_>) -> usize {
    context.globals().own_keys::<rquickjs::Atom<'_>>(Filter::new().string().symbol()).count()
}

fn explain(context: &Ctx<'_>, stop: Stop, usage: Usage) -> Message {
    let thrown = match stop {
        Stop::Refused(cause) => return cause,
        Stop::Thrown(error) => Err::<(), _>(error).catch(context).err(),
    };
    let text = |value: Value<'_>| value.get::<Coerced<String>>().catch(context).map(|text| text.0).unwrap_or_default();
    let out_of_memory = || message!("javascript-out-of-memory", limit = MAX_MEMORY_BYTES >> 20);
    match thrown {
        _ if usage.is_over() => message!("javascript-too-slow"),
        Some(CaughtError::Exception(error)) if error.message().is_some_and(|it| it == "out of memory") => {
            out_of_memory()
        }
        Some(CaughtError::Exception(error)) => {
            let stack = error.stack().unwrap_or_default();
            let line = stack.lines().find_map(|frame| frame.rsplit(':').nth(1)?.parse::<u32>().ok());
            let place = line.map(|line| message!("javascript-in-line", line)).unwrap_or_default();
            Message::verbatim(shortened(&text(error.into_value()), 200)).and(place)
        }
        // The interpreter throws null when it lacks the memory even to make an error.
        Some(CaughtError::Value(value)) if value.is_null() => out_of_memory(),
        Some(CaughtError::Value(value)) => message!("javascript-threw", value = shortened(&text(value), 200)),
        Some(CaughtError::Error(rquickjs::Error::Allocation)) => out_of_memory(),
        _ => message!("javascript-text-invalid"),
    }
}
