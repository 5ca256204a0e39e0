// Draws docs/performance.svg from the first table of docs/performance.md.
//
//   node tests/bench/chart.js

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const DOCS = join(import.meta.dirname, "../../docs");
const PROXIES = ["sidekey", "nginx", "HAProxy"];
const PANELS = ["CPU µs a call, 64 connections", "Resident kB a quiet stream"];
const [PANEL, LABEL, BAR, LINE] = [400, 140, 200, 24];

const rows = readFileSync(join(DOCS, "performance.md"), "utf8")
  .split("\n")
  .map((line) => line.split("|").map((cell) => cell.trim()));

/** @returns {{label: string, value: number}[]} */
function barsOf(title) {
  return rows
    .filter((cells) => cells[1]?.startsWith(`${title}, HTTP/`))
    .flatMap(([, measure, ...cells]) =>
      PROXIES.map((name, index) => ({
        label: `${name},${measure.slice(title.length + 1)}`,
        value: parseFloat(cells[index]),
      })),
    )
    .filter(({ label }) => label !== "nginx, HTTP/2.0"); // It speaks HTTP/1.1 in those rows too.
}

function draw(title, panel) {
  const bars = barsOf(title);
  const scale = BAR / Math.max(...bars.map(({ value }) => value));
  const shapes = bars.map(({ label, value }, index) => {
    const [y, width] = [LINE * (index + 2), Math.round(value * scale)];
    const fill = label.startsWith(PROXIES[0]) ? "#1f6feb" : "#afb8c1";
    return (
      `<text y="${y}">${label}</text><text x="${LABEL + width + 6}" y="${y}">${value}</text>` +
      `<rect x="${LABEL}" y="${y - 13}" width="${width}" height="16" fill="${fill}"/>`
    );
  });
  const heading = `<text y="${LINE}" font-weight="bold">${title}</text>`;
  return [`<g transform="translate(${16 + panel * PANEL})">`, heading, ...shapes, "</g>"].join(
    "\n",
  );
}

writeFileSync(
  join(DOCS, "performance.svg"),
  `<svg xmlns="http://www.w3.org/2000/svg" width="${PANEL * 2}" height="${LINE * 7}" ` +
    `font-family="sans-serif" font-size="13">\n<rect width="100%" height="100%" fill="#fff"/>\n` +
    `${PANELS.map(draw).join("\n")}\n</svg>\n`,
);
