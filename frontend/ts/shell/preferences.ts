// Language and theme are cookies, so that the server renders the next page with them. Also the phone's menu.

const YEAR_SECONDS = 365 * 86_400;

function remember(name: string, value: string): void {
  document.cookie = `${name}=${value}; Path=/; Max-Age=${YEAR_SECONDS}; SameSite=Lax`;
}

function onClick(selector: string, action: (element: HTMLElement) => void): void {
  document.querySelectorAll<HTMLElement>(selector).forEach((element) => (element.onclick = () => action(element)));
}

export function listenForPreferences(): void {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const announce = (): boolean => document.dispatchEvent(new Event("themechange"));
  system.onchange = announce;
  onClick("[data-language]", ({ dataset }) => {
    remember("weir_language", dataset.language ?? "");
    location.reload();
  });
  onClick(".theme-toggle", () => {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : system.matches;
    root.dataset.theme = isDark ? "light" : "dark";
    remember("weir_theme", root.dataset.theme);
    announce();
  });
  onClick(".menu-toggle", (toggle) => (toggle.ariaExpanded = String(toggle.ariaExpanded !== "true")));
}
