// An island is a part of a page that a script draws. Its code loads when a page first has it, and a
// refresh of the page leaves it alone.

/** `gone` is aborted when the element leaves the page. */
export type Island = (element: HTMLElement, gone: AbortSignal) => unknown;

export function defineIsland(name: string, load: () => Promise<{ mount: Island }>): void {
  class Host extends HTMLElement {
    private life: AbortController | undefined;

    async connectedCallback(): Promise<void> {
      if (this.life) return;
      this.life = new AbortController();
      (await load()).mount(this, this.life.signal);
    }

    disconnectedCallback(): void {
      // A refresh may only be moving it.
      setTimeout(() => this.isConnected || this.life?.abort());
    }
  }
  customElements.define(name, Host);
}

/** Repeats while the island is there and somebody can see it. */
export function every(seconds: number, gone: AbortSignal, action: () => unknown): void {
  const timer = setInterval(() => document.hidden || action(), seconds * 1000);
  gone.addEventListener("abort", () => clearInterval(timer));
}
