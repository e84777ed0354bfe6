// A person at a window of Chromium, or of Firefox if WEIR_BROWSER says so.
// Every test fails on an error in the console, a refused policy included.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, before } from "node:test";
import axe from "axe-core";
import { type Browser, type BrowserContextOptions, type Locator, type Page, chromium } from "playwright-core";
// Later versions of Playwright send a command that Firefox ESR does not know.
import { firefox } from "playwright-for-firefox";
import { PASSWORD, PATIENCE, Weir, eventually } from "./weir";

export class Visitor {
  readonly errors: string[] = [];
  /** Firefox logs a refresh that is cut short by leaving the page. */
  private readonly expected: RegExp[] = [/htmx:error: NetworkError/];

  constructor(readonly page: Page) {
    page.setDefaultTimeout(PATIENCE);
    page.on(
      "console",
      (message) => message.type() === "error" && this.errors.push(`${message.text()} at ${message.location().url}`),
    );
    page.on("pageerror", (error) => this.errors.push(error.stack ?? error.message));
    page.on("dialog", (dialog) => void dialog.accept());
  }

  /** Chromium logs each refused request, also one that a test provokes. */
  expectInConsole(pattern: RegExp): void {
    this.expected.push(pattern);
  }

  checkConsole(): void {
    assert.deepEqual(
      this.errors.filter((error) => !this.expected.some((pattern) => pattern.test(error))),
      [],
    );
  }

  async logIn(user = "admin", password = PASSWORD): Promise<void> {
    await this.page.locator("[name=username]").fill(user);
    await this.page.locator("[name=password]").fill(password);
    await this.page.keyboard.press("Enter");
  }

  get dialog(): Locator {
    return this.page.locator("dialog[open]").last();
  }

  /** A button or link of the page, or of the dialog while one is open. */
  async press(name: string | RegExp, within?: Locator): Promise<void> {
    const root = within ?? ((await this.dialog.count()) ? this.dialog : this.page.locator("main"));
    await root
      .getByRole("button", { name, exact: true })
      .or(root.getByRole("link", { name, exact: true }))
      .first()
      .click();
  }

  /** Presses the dialog's main button, and waits for it to close. */
  async confirm(name: string): Promise<void> {
    const button = this.dialog.locator("footer").getByRole("button", { name, exact: true });
    await button.waitFor();
    await this.checkAccess();
    const dialog = await this.dialog.elementHandle();
    await button.click();
    await eventually(async () =>
      assert.ok(await dialog?.isHidden().catch(() => true), await dialog?.innerText().catch(() => "")),
    );
  }

  /** Does something after which the page loads another by itself, and waits for that, lest it cut the next step off. */
  async navigatesAfter(action: () => Promise<void>): Promise<void> {
    await Promise.all([this.page.waitForEvent("load"), action()]);
  }

  /** The control of an option in a form that was made from a schema. */
  option(path: string): Locator {
    return this.page.locator(`[data-option="${path}"]`).last().locator("input, select, .cm-content").first();
  }

  /** Replaces the text of a code editor. */
  async retype(editor: Locator, text: string): Promise<void> {
    await editor.locator(".cm-content").press("Control+a");
    await this.page.keyboard.insertText(text);
  }

  async sees(selector: string, text: string | RegExp): Promise<void> {
    await eventually(async () => {
      const shown = (await this.page.locator(selector).allInnerTexts()).join("\n").replace(/[^\S\n]+/g, " ");
      assert.ok(
        typeof text === "string" ? shown.includes(text) : text.test(shown),
        `${selector} lacks ${text}:\n${shown}`,
      );
    });
  }

  /** Waits until the elements have exactly these texts, white space aside. */
  async reads(selector: string, expected: string[]): Promise<void> {
    await eventually(async () => {
      const texts = await this.page.locator(selector).filter({ visible: true }).allInnerTexts();
      assert.deepEqual(
        texts.map((text) => text.replace(/\s+/g, " ").trim()),
        expected,
      );
    });
  }

  /** Leaves a picture in the folder that WEIR_SCREENSHOTS names, if it is set. */
  async photograph(name: string): Promise<void> {
    const folder = process.env.WEIR_SCREENSHOTS;
    // Hiding the caret would take a style element, which the pages' policy refuses.
    if (folder)
      await this.page.screenshot({
        path: `${folder}/${name.replaceAll("/", "_")}.png`,
        fullPage: true,
        caret: "initial",
      });
  }

  /** No serious or critical finding of axe-core on the page as it is now. */
  async checkAccess(): Promise<void> {
    await this.page.evaluate(axe.source);
    const { violations } = await this.page.evaluate<axe.AxeResults>("axe.run({resultTypes: ['violations']})");
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(
      serious.flatMap(({ id, nodes }) =>
        nodes.map((node) => `${this.page.url()} ${id}: ${node.html} ${node.failureSummary}`),
      ),
      [],
    );
  }
}

interface Visit extends BrowserContextOptions {
  /** `null` stays at the login page. */
  user?: string | null;
}

export type Steps = (visitor: Visitor, page: Page) => Promise<void>;

interface Stage {
  weir: Weir;
  /** Opens `path` in a new window, logs in, and does `steps`. */
  visit: (path: string, steps: Steps, options?: Visit) => Promise<void>;
}

function launch(): Promise<Browser> {
  const path = (program: string): string => execFileSync("which", [program], { encoding: "utf8" }).trim();
  // This channel drives a Firefox as Mozilla builds it, by WebDriver BiDi.
  return process.env.WEIR_BROWSER === "firefox"
    ? (firefox.launch({ channel: "moz-firefox", executablePath: path("firefox-esr") }) as unknown as Promise<Browser>)
    : chromium.launch({ executablePath: path("chromium-headless-shell") });
}

/** One Weir and one browser for all the tests of a file. */
export function stage(...flags: string[]): Stage {
  let browser: Browser;
  const stage = {} as Stage;
  before(async () => {
    [stage.weir, browser] = await Promise.all([Weir.start(...flags), launch()]);
  });
  after(() => Promise.all([browser.close(), stage.weir.stop()]));
  stage.visit = async (path, steps, { user = "admin", ...options } = {}) => {
    const usual = {
      baseURL: stage.weir.url,
      viewport: { width: 1440, height: 900 },
      locale: "en-US",
      timezoneId: "UTC",
    };
    const context = await browser.newContext({ ...usual, ...options });
    const visitor = new Visitor(await context.newPage());
    try {
      await visitor.page.goto(path);
      if (user) await visitor.logIn(user);
      if (user) await visitor.page.locator(".shell").waitFor();
      await steps(visitor, visitor.page);
      visitor.checkConsole();
    } catch (error) {
      console.error(`the console has: ${visitor.errors.join("\n") || "no errors"}`);
      await visitor.photograph(`failure${path}`);
      throw error;
    } finally {
      await context.close();
    }
  };
  return stage;
}
