// A reconciliation's two sides, in one chart for each compared column.

import { fill, given } from "../lib/dom";
import { t } from "../lib/i18n";
import { Chart } from "./chart";

interface Series {
  column: string;
  times: number[];
  realtime: (number | null)[];
  offline: (number | null)[];
}

export function mount(root: HTMLElement, gone: AbortSignal): void {
  const charts = given<Series[]>(root).map((series) => ({
    series,
    chart: new Chart({ title: series.column, format: "number", height: 200, group: "comparison" }, gone),
  }));
  fill(
    root,
    charts.map(({ chart }) => chart.element),
  );
  for (const { series, chart } of charts) {
    const difference = series.times.map((_, index) => (series.realtime[index] ?? 0) - (series.offline[index] ?? 0));
    chart.draw(series.times, [
      { label: t("realtime"), values: series.realtime },
      { label: t("offline"), values: series.offline },
      { label: t("difference"), values: difference },
    ]);
  }
}
