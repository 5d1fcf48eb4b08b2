// The Health screen: the model and its age, the traffic, the clicks, and the running experiment.

import { ask, call, loader } from "./api.js";
import { dailyChart, intervalChart, withInterval } from "./charts.js";
import { bar, card, element, empty, heading, notes, table, tile } from "./dom.js";
import * as format from "./format.js";

const DAYS = 30;
const DAY_MILLISECONDS = 86_400_000;
const OUTAGE =
  "The live store is down. Lists come from the model alone, events are refused, and the counts cannot be shown. " +
  "The server reconnects by itself.";

export function open(about) {
  const content = element("div.stack");
  const load = loader(content);

  async function request(signal) {
    const status = await ask("console/status", { signal });
    if (status.store_problem) return { status };
    try {
      const experiment = await call("experiment", { signal });
      const { days } = await call("counts", { query: { days: DAYS }, signal });
      return { status, experiment, days };
    } catch (error) {
      return { status, countsProblem: error.message }; // the rest is still worth seeing
    }
  }

  function draw({ status, experiment, days, countsProblem }) {
    const alert = (text) => element("p.failure", {}, text);
    const traffic = element("div.stack", {}, days && scenarioCard(days), trafficCard(status));
    return [
      status.problem &&
        alert(`The model file on disk was refused, so the older model is still served. ${status.problem}`),
      status.store_problem && alert(`${OUTAGE} ${status.store_problem}`),
      countsProblem && alert(`Lists and clicks cannot be read. ${countsProblem}`),
      element(
        "dl.tiles",
        {},
        tile("Model age", format.age(status.written), format.dateAndTime(status.written)),
        days && countTiles(days),
      ),
      experiment?.variants.length > 1 && experimentCard(experiment),
      days && element("div.halves", {}, dailyCard("Lists", "lists", days), dailyCard("Clicks", "clicks", days)),
      element("div.halves", {}, traffic, modelCard(about, status)),
    ];
  }

  const refresh = () => load(request, draw, { quiet: true });
  const node = [
    heading("Health", "The model, its traffic and its clicks. This console's own lists are not counted."),
    content,
  ];
  return { node, show: () => load(request, draw, { clear: true }), refresh };
}

function total(rows, name) {
  return rows.reduce((sum, row) => sum + row[name], 0);
}

function perList(count, lists) {
  return lists ? format.percent(count / lists) : "–";
}

function countTiles(days) {
  const [lists, clicks, conversions] = ["lists", "clicks", "conversions"].map((name) => total(days, name));
  const rate = (count) => (lists ? `${perList(count, lists)} per list` : `in the last ${DAYS} days`);
  return [
    tile("Lists", format.number(lists), `in the last ${DAYS} days`),
    tile("Clicks", format.number(clicks), rate(clicks)),
    tile("Conversions", format.number(conversions), rate(conversions)),
  ];
}

function experimentCard(experiment) {
  const { variants, winner } = experiment;

  const estimate = (rate) => (rate ? withInterval(rate) : "–");
  const name = (row) => [
    element("b", {}, row.variant),
    row.variant === winner && element("span.badge.good", {}, "winner"),
  ];
  const columns = [
    {
      title: "Variant",
      cell: (row) => [name(row), element("span.muted.below", {}, `${format.percent(row.share)} of users`)],
    },
    { title: "Users", numeric: true, cell: (row) => format.number(row.users) },
    { title: "Lists", numeric: true, cell: (row) => format.number(row.lists) },
    { title: "Clicks per list", numeric: true, cell: (row) => estimate(row.click_rate) },
    { title: "Conversions per list", numeric: true, cell: (row) => estimate(row.conversion_rate) },
  ];
  const lifts = variants.flatMap((row) => [
    { label: `${row.variant}: clicks`, ...row.lift },
    { label: `${row.variant}: conversions`, ...row.conversion_lift },
  ]);
  const measured = lifts.filter((row) => "value" in row);
  let tone = winner ? ".good" : "";
  if (experiment.split_is_off) tone = ".warn";
  return card(
    `Experiment ${experiment.experiment}`,
    `Running since ${format.dateAndTime(experiment.started)}`,
    element(`p.verdict${tone}`, {}, experiment.verdict),
    notes(experiment.notes),
    table("Variants", columns, variants),
    measured.length > 0 &&
      intervalChart(`The change per list against ${variants[0].variant}, with its interval`, measured),
  );
}

function dailyCard(title, name, rows) {
  if (!total(rows, name)) {
    const hints = {
      lists: "No application has asked for a list yet.",
      clicks: "No clicks yet. A click counts when its event carries the list_id of the list that was shown.",
    };
    return card(`${title} a day`, null, empty(hints[name]));
  }
  const days = Array.from({ length: DAYS }, (_, place) => {
    return new Date(Date.now() - (DAYS - 1 - place) * DAY_MILLISECONDS).toISOString().slice(0, "YYYY-MM-DD".length);
  });
  const series = [...Map.groupBy(rows, (row) => row.variant)].map(([label, own]) => {
    return {
      label,
      values: days.map((day) =>
        total(
          own.filter((row) => row.day === day),
          name,
        ),
      ),
    };
  });
  series.sort((first, second) => first.label.localeCompare(second.label));
  return card(`${title} a day`, null, dailyChart(name, days, series));
}

function scenarioCard(days) {
  if (!days.length) return null;
  const rows = [...Map.groupBy(days, (row) => row.scenario)];
  const columns = [
    { title: "Scenario", cell: ([scenario]) => scenario },
    { title: "Lists", numeric: true, cell: ([, own]) => format.number(total(own, "lists")) },
    { title: "Clicks per list", numeric: true, cell: ([, own]) => perList(total(own, "clicks"), total(own, "lists")) },
    {
      title: "Conversions per list",
      numeric: true,
      cell: ([, own]) => perList(total(own, "conversions"), total(own, "lists")),
    },
  ];
  return card("Scenarios", `In the last ${DAYS} days.`, table("Clicks by scenario", columns, rows));
}

function trafficCard({ traffic, events }) {
  const columns = [
    { title: "Route", cell: (row) => element("code", {}, row.path) },
    {
      title: "Requests",
      numeric: true,
      cell: (row) => element("span.figure", {}, format.number(row.requests), bar(row.requests / traffic[0].requests)),
    },
    { title: "Refused", numeric: true, cell: (row) => format.number(row.refused) },
    {
      title: "Failed",
      numeric: true,
      cell: (row) => element(row.failed ? "b.bad" : "span", {}, format.number(row.failed)),
    },
    { title: "Mean time", numeric: true, cell: (row) => `${(row.mean_seconds * 1000).toFixed(1)} ms` },
  ];
  const lead = `Since this server started. It has stored ${format.counted(events, "event")}.`;
  return card(
    "Traffic",
    lead,
    traffic.length ? table("Requests by route", columns, traffic) : empty("No requests yet."),
  );
}

function modelCard(about, status) {
  const entries = [
    ["version", about.model],
    ["users", format.number(about.counts.users)],
    ["items", format.number(about.counts.items)],
    ["rules", format.number(about.counts.context_rules + about.counts.basket_rules)],
  ];
  return card(
    about.variants.length > 1 ? `Model: ${about.variant}` : "Model",
    `Fitted for ${about.scenarios.join(", ")}.`,
    element(
      "dl.cells.padded",
      {},
      entries.map(([label, text]) => element("div", {}, element("dt", {}, label), element("dd", {}, text))),
    ),
    element(
      "ul.fit-notes",
      { ariaLabel: "Notes of the fit" },
      status.notes.map((text) => element("li", {}, text)),
    ),
  );
}
