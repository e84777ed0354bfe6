// The overview's chart: the last minute of the busiest topologies. Each refresh of the page brings it new figures.

import { fill, given } from "../lib/dom";
import { t } from "../lib/i18n";
import { Chart } from "./chart";

const SECONDS = 60;

export function mount(root: HTMLElement, gone: AbortSignal): void {
  const chart = new Chart({ title: t("chart-traffic"), format: "rate", height: 170 }, gone);
  const draw = (): void => {
    const seconds = Array.from({ length: SECONDS }, (_, index) => index - SECONDS);
    const lines = Object.entries(given<Record<string, number[]>>(root));
    chart.draw(
      seconds.map((second) => Date.now() + (second + 1) * 1000),
      lines.map(([label, rates]) => ({ label, values: seconds.map((second) => rates.at(second) ?? null) })),
    );
  };
  fill(root, chart.element);
  new MutationObserver(draw).observe(root, { attributeFilter: ["data-given"] });
  draw();
}
