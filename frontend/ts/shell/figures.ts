// Figures that the server sends raw, so that they read the same in tables as in charts.

import { fill, svg } from "../lib/dom";
import { type Format, show } from "../lib/format";

/** `<weir-value as="bytes" value="2048">`. A time is in milliseconds or RFC 3339. */
export class Value extends HTMLElement {
  static observedAttributes = ["as", "value"];

  attributeChangedCallback(): void {
    this.draw();
  }

  draw(): void {
    const format = this.getAttribute("as") as Format;
    const text = this.getAttribute("value") ?? "";
    const value = text.includes("T") ? Date.parse(text) : Number.parseFloat(text);
    this.textContent = show(format, value);
    if (format === "ago") this.title = show("time", value);
  }
}

const [WIDTH, HEIGHT] = [120, 26];

/** `<weir-sparkline values="3,5,4">` */
export class Sparkline extends HTMLElement {
  static observedAttributes = ["values"];

  attributeChangedCallback(): void {
    const values = (this.getAttribute("values") ?? "").split(",").map(Number);
    if (values.length < 2) return void fill(this);
    const top = Math.max(...values) || 1;
    const points = values
      .map((value, index) => `${(index * WIDTH) / (values.length - 1)},${HEIGHT - 1 - (value / top) * (HEIGHT - 3)}`)
      .join(" ");
    const area = svg("polygon", { points: `0,${HEIGHT} ${points} ${WIDTH},${HEIGHT}` });
    fill(
      this,
      svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, "aria-hidden": "true" }, area, svg("polyline", { points })),
    );
  }
}
