// Runs before a function is compiled. It takes away the clock and chance, and freezes everything that the function can
// reach, so that it has nowhere to remember a row.
"use strict";
(() => {
  const refuse = (reason) =>
    function () {
      throw new Error(reason);
    };
  const noClock = refuse("a function has no clock; pass it `event_time`");
  const noZone = refuse("a function has no zone; use getUTCHours() and the like, or pass it hour(t)");
  const hasZone = (text) => /^\d{4}-\d\d-\d\d$|(Z|GMT|UTC|[+-]\d\d:?\d\d)$/.test(text);
  const checked = (time) => (time instanceof Clock || typeof time === "number" || hasZone(time) ? time : noZone());

  const Clock = Date;
  const parse = Clock.parse;
  globalThis.Date = function Date(...parts) {
    if (!new.target || parts.length === 0) noClock();
    return new Clock(parts.length > 1 ? noZone() : checked(parts[0]));
  };
  Object.assign(Date, { prototype: Clock.prototype, UTC: Clock.UTC, now: noClock, parse: (text) => parse(checked(text)) });
  Clock.prototype.constructor = Date;
  for (const name of Object.getOwnPropertyNames(Clock.prototype)) {
    if (/^([gs]et(?!UTC|Time$)|toLocale|to(Date|Time)String)/.test(name)) Clock.prototype[name] = noZone;
  }
  Clock.prototype.toString = Clock.prototype.toISOString;
  Math.random = refuse("a function has no randomness; pass it a hash, such as crc32(id)");
  for (const name of ["prepareStackTrace", "stackTraceLimit"]) delete Error[name];
  for (const name of ["queueMicrotask", "Atomics", "SharedArrayBuffer"]) delete globalThis[name];

  // The global object keeps nothing of its own, so that whatever a row adds to it is seen at once.
  const builtins = Object.create(Object.prototype, Object.getOwnPropertyDescriptors(globalThis));
  Object.setPrototypeOf(globalThis, builtins);
  for (const name of Reflect.ownKeys(globalThis)) Reflect.deleteProperty(globalThis, name);

  const seen = new Set([globalThis]);
  const freeze = (value) => {
    if (Object(value) !== value || seen.has(value)) return;
    seen.add(Object.freeze(value));
    freeze(Object.getPrototypeOf(value));
    for (const name of Reflect.ownKeys(value)) Object.values(Object.getOwnPropertyDescriptor(value, name)).forEach(freeze);
  };
  const iterators = [[], "", new Map(), new Set(), "".matchAll(/a/g)].map((all) => all[Symbol.iterator]());
  const wrappers = [[].values().drop(0), Iterator.from({ next() {} })];
  [builtins, iterators, wrappers, function* () {}, async function () {}, async function* () {}].forEach(freeze);
})();
