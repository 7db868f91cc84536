// Lays the page out: the domain with the worst outcome in full, and the others collapsed.

const DATA = JSON.parse(document.getElementById("data").textContent);

const OUTCOMES = {
  killed: "OOM kill",
  full: "At its limit",
  thrashing: "Stuck",
  heading: "Running out",
  growing: "Growing",
  incomplete: "Outcome unknown",
  passed: "Warning withdrawn",
  healthy: "Healthy",
};
const CURVE_OUTCOMES = { full: "Reached the limit", heading: "Running out", healthy: "Fits" };
const WITNESSES = {
  threshold: "Inferred: the victim ended just as its killer's threshold was reached.",
  probe: "A probe in the kernel saw the kill and its victim.",
  counter: "The kernel's counter shows the kill, up to a sample late. The victim is inferred.",
  silence: "Presumed. A group kill takes the recorder with it, and so does any SIGKILL or a crash.",
};

function badge(domain) {
  if (DATA.curve) return el(`span.badge.${domain.outcome}`, CURVE_OUTCOMES[domain.outcome] ?? "Outlook unknown");
  const presumed = domain.kills[0]?.witness === "silence";
  return el(`span.badge.${domain.outcome}`, presumed ? "Presumed kill" : OUTCOMES[domain.outcome]);
}

const SIZINGS = {
  this_long: "for a run as long as this one",
  time_limit: "to last until the time limit",
};

function tiles(domain) {
  const [kill] = domain.kills;
  const tile = (name, value, detail) =>
    el("div", el("dt", name), el("dd", el("b", value), detail && el("span.hint", detail)));
  const share = domain.fullest == null ? "" : `${Math.round(100 * domain.fullest)}% ${DATA.curve ? "of the limit" : "full"}`;
  const limit = domain.advisory ? "not enforced" : domain.swapLimit ? `and ${bytes(domain.swapLimit)} of swap` : "";
  return el("dl.tiles",
    tile("Peak use", bytes(domain.peak), share),
    domain.limit != null && tile("Limit", bytes(domain.limit), limit),
    domain.kind !== "shm" && !DATA.curve && tile("Summed RSS", domain.rssPrefix + bytes(domain.peakRss),
      domain.peakRss != null && (DATA.recorded ? "at its highest" : "at the last sample")),
    kill?.warning != null && tile("Warning", duration(kill.warning), "before the kill"),
    domain.outcome === "heading" && tile("Time left", duration(domain.toldForecast[1]), "when last seen"),
    domain.thrashingSeconds > 0 && tile("Stuck for", duration(domain.thrashingSeconds)),
    domain.limitNeeded != null && tile("Ask for", bytes(domain.limitNeeded), SIZINGS[domain.sizing] ?? "to run as it is"),
    domain.workersThatFit != null && tile("Workers that fit", String(domain.workersThatFit), "for each rank"));
}

function advice({ remedy, rescues, evidence }) {
  return el("div.advice",
    remedy && el("div.remedy", el("h2", "What to do"), el("p", joinUnits(remedy))),
    rescues && el("div.rescues", el("h2", "What was done"), el("p", joinUnits(rescues))),
    evidence && el("div.evidence", el("h2", "Evidence"), el("p", joinUnits(evidence))));
}

function killFacts(domain, kill, number) {
  const fact = (name, ...value) => [el("dt", name), el("dd", ...value)];
  const victim = ({ name, rss }) => el("div", `${name}, RSS ${bytes(rss)}`);
  const unnamed = kill.victimCount - kill.victims.length;
  return el("div.kill",
    domain.killCount > 1 && el("h3", `Kill ${number} of ${domain.killCount}`),
    el("dl.facts",
      fact("When", utc(kill.time), domain.rows.length > 0 && `, ${elapsed(kill.t)} in`),
      fact("Where", domain.place, kill.group && kill.witness === "probe" && ", killed as a group"),
      fact(kill.witness === "probe" ? "Victim" : "Likely victim", kill.victims.map(victim),
        unnamed > 0 && `and ${unnamed} more`),
      fact("Behind the growth", kill.culprit ?? UNKNOWN),
      fact("Failed to allocate", kill.trigger ?? UNKNOWN),
      fact("Warning", kill.warning == null ? "none" : duration(kill.warning)),
      fact("How it is known", WITNESSES[kill.witness])));
}

function pair(...figures) {
  return figures.some(Boolean) && el("div.pair", figures);
}

function blamedLines({ rows, remarks }) {
  const size = (count) => (count > 0 ? bytes(count) : "");
  const place = (row) => (row.stack.length === 0 ? el("code", row.place)
    : el("details", el("summary", el("code", row.place)), el("pre", row.stack.join("\n"))));
  const cells = (row) =>
    [place(row), size(row.new), size(row.copied), size(row.shared), `${Math.round(100 * row.share)}%`];
  return el("section.lines", el("h2", "Lines of Python"),
    rows.length > 0 ? table(["Line", "New", "Copied", "Shared", "Of growth"], rows.map(cells))
      : el("p", "No line kept enough memory to measure."),
    remarks.map((remark) => el("p.hint", joinUnits(remark))));
}

function holderTable(holders) {
  const count = (value) => value.toLocaleString("en", value < 100 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 0 });
  const withGain = (now, gain) => [now, gain && el("div.hint", `+${gain}/s`)];
  const cells = (holder) => [
    [el("code", holder.name), el("div.hint", holder.type)],
    holder.process,
    withGain(holder.items === null ? "" : count(holder.items), holder.itemsPerSecond > 0 && count(holder.itemsPerSecond)),
    withGain(bytes(holder.bytes), holder.bytesPerSecond > 0 && bytes(holder.bytesPerSecond)),
  ];
  return el("section.holders", el("h2", "What keeps the memory"),
    table(["Holder, likeliest first", "Process", "Items", "Size"], holders.map(cells)));
}

function nodeTable(nodes) {
  const cells = (node) => [node.name, el(`span.badge.${node.outcome}`, OUTCOMES[node.outcome]),
    node.ranks.join(", "), bytes(node.peak), bytes(node.limit)];
  return el("section.nodes", el("h2", "Nodes"), table(["Node", "Outcome", "Ranks", "Peak use", "Limit"], nodes.map(cells)));
}

function details(domain) {
  const { kills } = domain;
  const numbered = (kill, i) => pair(
    killFacts(domain, kill, i === kills.length - 1 ? domain.killCount : i + 1), partsChart(domain, kill));
  return [
    domain.holders?.length > 0 && holderTable(domain.holders),
    domain.lines && blamedLines(domain.lines),
    domain.rows.length > 0 && el("section", memoryChart(domain),
      pair(forecastChart(domain), DATA.recorded ? rssChart(domain) : rssBars(domain))),
    domain.slots.length > 0 && el("section.processes", el("h2", "Processes"),
      pair(...slotCharts(domain)), slotTable(domain)),
    kills.length > 0 && el("section.kills", el("h2", kills.length > 1 ? "The kills" : "The kill"),
      kills.map(numbered)),
  ];
}

function collapsedDomain(domain) {
  const where = el("span.hint", `${domain.place}, ${utc(DATA.recorded ? domain.began : domain.kills[0].time)}`);
  const box = el("details.case", el("summary", badge(domain), el("span", el("b", domain.headline), where)));
  box.addEventListener("toggle", () => {
    box.append(el("div", el("p.summary", joinUnits(domain.summary)), advice(domain), tiles(domain), details(domain)));
    drawCharts();
  }, { once: true });
  return box;
}

function origin(first) {
  if (DATA.curve) return [DATA.file, DATA.curve.dated && utc(first.began), "a logged curve"].filter(Boolean).join(" · ");
  const sources = { ebpf: "eBPF probes", procfs: "procfs, without probes" };
  return [
    DATA.file,
    first && utc(DATA.recorded ? first.began : first.kills[0].time),
    DATA.samples > 0 && `${plural(DATA.samples, "sample")} from ${sources[DATA.source] ?? "an unknown source"}`,
  ].filter(Boolean).join(" · ");
}

function show() {
  const [first, ...others] = DATA.cases.map(unpack);
  const inTrouble = others.filter((domain) => !["healthy", "passed", "incomplete"].includes(domain.outcome)).length;
  const more = DATA.recorded ? `${inTrouble} more in trouble` : plural(inTrouble, "earlier kill");
  const toOthers = Object.assign(el("a", more), { href: "#others" });
  document.getElementById("origin").textContent = origin(first);
  document.querySelector("main").replaceChildren(el("div",
    el("section.verdict",
      first && el("p.badges", badge(first), el("span.hint", first.place), inTrouble > 0 && toOthers),
      el("h1", DATA.verdict.headline),
      el("p.summary", joinUnits(DATA.verdict.summary)),
      DATA.notes.map((note) => el("p.note", note)),
      advice(DATA.verdict),
      first && tiles(first)),
    DATA.nodes && nodeTable(DATA.nodes),
    first && details(first),
    others.length > 0 && Object.assign(
      el("section", el("h2", DATA.nodes ? "Other nodes" : DATA.recorded ? "Other limits" : "Earlier kills"), others.map(collapsedDomain)),
      { id: "others" })));
  drawCharts();
  performance.mark("drawn");
}

show();
// Colours are drawn into the canvases, so a new colour scheme needs a redraw.
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", show);
