// Draws a dashboard's panels with Grafana's own components, from the results of its queries.
// Grafana's server is not on npm, so this file stands in for its grid, its Prometheus data source
// and the thin plugins that hand a panel's options to a component.
import React from "react";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";
import { lastValueFrom } from "rxjs";

// Their ES modules import the defaults of CommonJS packages in a way that only webpack resolves.
const data = require("@grafana/data");
const ui = require("@grafana/ui");

const theme = data.createTheme({ colors: { mode: "dark" } });
const [ROW, GAP, timeZone] = [30, 8, "utc"];
const replaceVariables = (text) => text;

const transformers = new Map(Object.values(data.standardTransformers).map((one) => [one.id, one]));
data.standardTransformersRegistry.setInit(() =>
  [...transformers].map(([id, transformation]) => ({ id, name: id, transformation })));

// As the data source shapes an instant query with the format "table". An empty result is a table too.
function tableFrame({ target, result }, several) {
  const labels = [...new Set(result.flatMap((sample) => Object.keys(sample.metric)))].sort();
  const column = (name, type, of) => ({ name, type, values: result.map(of) });
  const fields = [
    column("Time", "time", (sample) => sample.value[0] * 1000),
    ...labels.map((name) => column(name, "string", (sample) => sample.metric[name] ?? "")),
    column(several ? `Value #${target.refId}` : "Value", "number", (sample) => Number(sample.value[1])),
  ];
  return data.createDataFrame({ refId: target.refId, fields });
}

function seriesFrames({ target, result }) {
  return result.map(({ metric, value, values = [value] }) => {
    const name = target.legendFormat?.replace(/\{\{(\w+)\}\}/g, (_, label) => metric[label] ?? "");
    const fields = [
      { name: "Time", type: "time", config: { interval: 1000 }, values: values.map(([at]) => at * 1000) },
      { name: "Value", type: "number", labels: metric, config: { displayNameFromDS: name }, values: values.map(([, one]) => Number(one)) },
    ];
    return data.createDataFrame({ refId: target.refId, fields });
  });
}

// Every setting that the panel has. dashboard_types.ts checks that Grafana knows them.
function settingsOf({ defaults: { custom = {}, ...standard }, overrides }) {
  const ids = [
    ...Object.keys(standard),
    ...Object.keys(custom).map((name) => `custom.${name}`),
    ...overrides.flatMap((override) => override.properties.map((setting) => setting.id)),
  ];
  const process = (value) =>
    value?.steps ? { ...value, steps: value.steps.map((step) => ({ ...step, value: step.value ?? -Infinity })) } : value;
  return new data.FieldConfigOptionsRegistry(() =>
    [...new Set(ids)].map((id) => ({
      id, name: id, path: id.replace("custom.", ""), isCustom: id.startsWith("custom."), process,
      shouldApply: (field) => id !== "unit" || field.type !== "time",
    })));
}

async function framesOf(panel, queries) {
  const raw = queries.flatMap((query) =>
    query.target.format === "table" ? tableFrame(query, queries.length > 1) : seriesFrames(query));
  const frames = await lastValueFrom(data.transformDataFrame(panel.transformations ?? [], raw));
  const { fieldConfig } = panel;
  if (panel.type === "timeseries") fieldConfig.defaults.color ??= { mode: "palette-classic" };
  const fieldConfigRegistry = settingsOf(fieldConfig);
  return data.applyFieldOverrides({ data: frames, fieldConfig, fieldConfigRegistry, replaceVariables, theme, timeZone });
}

function Stat({ panel: { options, fieldConfig }, frames, width, height }) {
  const { reduceOptions, orientation, textMode, colorMode, graphMode, justifyMode, text } = options;
  const values = data.getFieldDisplayValues({ data: frames, fieldConfig, reduceOptions, replaceVariables, theme, timeZone });
  const one = ({ value, width, height, alignmentFactors, count }) => (
    <ui.BigValue value={value.display} {...{ width, height, alignmentFactors, count, theme, textMode, colorMode, graphMode, justifyMode, text }} />
  );
  return (
    <ui.VizRepeater getValues={() => values} getAlignmentFactors={data.getDisplayValueAlignmentFactors} renderValue={one}
      source={frames} renderCounter={0} autoGrid {...{ width, height, orientation }} />
  );
}

function Table({ panel: { options, fieldConfig }, frames, width, height }) {
  if (frames.length > 1) throw new Error("the queries' tables were not merged");
  return <ui.Table data={frames[0]} initialSortBy={options.sortBy} noHeader={!options.showHeader} {...{ width, height, fieldConfig }} />;
}

function Graph({ panel: { options }, frames, width, height, timeRange }) {
  return <ui.TimeSeries legend={options.legend} {...{ frames, width, height, timeRange, timeZone, options }} />;
}

const COMPONENTS = { stat: Stat, table: Table, timeseries: Graph };

function Panel({ panel, frames, timeRange, column }) {
  const { x, y, w, h } = panel.gridPos;
  const Component = COMPONENTS[panel.type];
  const body = (width, height) => {
    if (!Component) return <p>npm has no {panel.type}.</p>;
    if (panel.type !== "stat" && !frames.some((frame) => frame.length > 0))
      return <p>{panel.fieldConfig.defaults.noValue ?? "No data"}</p>;
    return <Component {...{ panel, frames, width, height, timeRange }} />;
  };
  return (
    <div data-panel={panel.title} style={{ position: "absolute", left: x * column, top: y * (ROW + GAP) }}>
      <ui.PanelChrome title={panel.title} description={panel.description} width={w * column - GAP} height={h * (ROW + GAP) - GAP}
        padding={panel.type === "stat" ? "none" : "md"}>
        {(width, height) => <div data-body>{body(width, height)}</div>}
      </ui.PanelChrome>
    </div>
  );
}

const root = createRoot(document.getElementById("page"));

function show(content) {
  flushSync(() => root.render(<data.ThemeContext.Provider value={theme}><ui.GlobalStyles />{content}</data.ThemeContext.Provider>));
}

// `panels` are [panel, queries], and `pickers` are [label, value].
window.draw = async ({ panels, pickers, start, end }) => {
  show(null);
  await Promise.all(["400", "500"].map((weight) => document.fonts.load(`${weight} 14px Inter`)));
  const [from, to] = [data.dateTime(start * 1000), data.dateTime(end * 1000)];
  const shared = { timeRange: { from, to, raw: { from, to } }, column: (window.innerWidth - GAP) / 24 };
  const frames = await Promise.all(panels.map(([panel, queries]) => framesOf(panel, queries)));
  show(
    <>
      <div style={{ display: "flex", height: 32, margin: GAP }}>
        {pickers.map(([label, value]) => (
          <ui.InlineField key={label} label={label}><ui.Select options={[{ label: value, value }]} value={value} onChange={() => {}} /></ui.InlineField>
        ))}
      </div>
      <div style={{ position: "relative", margin: GAP }}>
        {panels.map(([panel], i) => <Panel key={panel.id} panel={panel} frames={frames[i]} {...shared} />)}
      </div>
    </>);
  for (let i = 0; i < 3; ++i) await new Promise(requestAnimationFrame); // legends are measured, then graphs drawn
};

// Axes and the grid are grey, so only a series gives coloured pixels.
function colouredPixels(canvas) {
  const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  let count = 0;
  for (let i = 0; i < pixels.length; i += 4) {
    const [r, g, b, alpha] = pixels.subarray(i, i + 4);
    if (alpha > 100 && Math.max(r, g, b) - Math.min(r, g, b) > 60) ++count;
  }
  return count;
}

// What a reader sees in each panel, by its title.
window.seen = () => Object.fromEntries([...document.querySelectorAll("[data-panel]")].map((panel) => {
  const all = (selector, within = panel) => [...within.querySelectorAll(selector)];
  const texts = (selector, within) => all(selector, within).map((one) => one.innerText.trim());
  const header = texts("[role=columnheader]");
  const rows = all("[role=row]").map((row) => texts("[role=cell]", row)).filter((cells) => cells.length > 0);
  return [panel.dataset.panel, {
    text: texts("[data-body]")[0],
    header,
    rows,
    pixels: all("canvas").map(colouredPixels)[0] ?? 0,
    cut_off: all("h2, [role=columnheader] *, [role=cell], [role=cell] *")
      .filter((one) => one.innerText && one.scrollWidth > one.clientWidth + 1 && one.clientWidth > 0)
      .map((one) => one.innerText),
  }];
}));
