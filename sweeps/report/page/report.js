// Builds the page from the records that html.c writes after it. Their strings only ever become text
// nodes.
"use strict";

const MAX_ROWS = 120, MAX_COLUMNS = 96, PAGE = 10;
// A cell shows the worst of its results, and these come from best to worst.
const STATUSES = ["unsupported", "skipped", "pass", "known", "timeout", "crash", "fail"];
const COLORS = {unsupported: "#d9dde1", skipped: "#b8bec6", known: "#f0c35a", timeout: "#d9690f",
                crash: "#7b2d8e", fail: "#c62828"};
const passColor = ratio => `hsl(207 72% ${95 - 45 * Math.sqrt(Math.min(ratio, 1))}%)`;
const PASS_COLORS = [0, 0.03, 0.15, 0.4, 1].map(passColor);
const WRONG_COLORS = ["#f5a69c", "#ea7466", "#d94436", "#b71c1c", "#7f0f0f"];
const NAN_COLOR = "#111";

const $ = id => document.getElementById(id);
const isFailure = result => STATUSES.indexOf(result.shown) > STATUSES.indexOf("known");
const variantKey = result => `${result.backend} ${result.op} ${result.variant}`;
const whole = number => number.toLocaleString("en");
const short = number => String(Number(number.toPrecision(3)));
const ratioText = ratio => ratio >= 1e30 ? "∞" :
    ratio >= 1e4 || (ratio > 0 && ratio < 0.001) ? ratio.toExponential(0) : String(Number(ratio.toPrecision(2)));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function colored(made, color) {
  made.style.background = color;
  return made;
}

const swatch = color => colored(element("span", {className: "swatch"}), color);

function group(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const members = groups.get(key);
    if (members) members.push(item); else groups.set(key, [item]);
  }
  return groups;
}

// ---- Records

function applyChanges(before, changes) {
  const now = {...before};
  for (const key in changes) now[key] = changes[key] ?? undefined;
  return now;
}

function readRecords() {
  const lines = $("records").textContent.trim().split("\n");
  const sweep = {header: JSON.parse(lines[0]), results: [], cases: undefined};
  let last = {case: "", params: {}};
  for (let i = 1; i < lines.length; i++) {
    let changes;
    try {
      changes = JSON.parse(lines[i]);
    } catch {
      break;  // the sweep was killed in the middle of this line
    }
    if (i === lines.length - 1 && "end" in changes) {
      sweep.cases = changes.end;
      break;
    }
    for (const key of ["case", "repro", "shrunk", "shrunk_repro"]) {
      if (changes[key]) changes[key] = (last[key] ?? "").slice(0, changes[key][0]) + changes[key][1];
    }
    if ("params" in changes) changes.params = changes.params ? applyChanges(last.params, changes.params) : {};
    last = applyChanges(last, changes);
    last.shown = last.known && last.status !== "pass" ? "known" : last.status;
    last.ratio = last.error_ratio === "inf" ? Infinity : Number(last.error_ratio) || 0;
    sweep.results.push(last);
  }
  return sweep;
}

// ---- Axes

const valueText = value => Array.isArray(value) ? value.map(valueText).join(Array.isArray(value[0]) ? ":" : "x")
    : value instanceof Object ? JSON.stringify(value) : value;

// The axes on which the results differ: fields, parameters, and the elements of lists.
function findAxes(results) {
  const axes = new Map(), seen = new Map();
  const note = (name, value, read) => {
    if (!seen.has(name)) seen.set(name, value);
    else if (seen.get(name) !== value) axes.set(name, read);
  };
  let last = {};
  for (const {params} of results) {
    if (params === last) continue;
    for (const key in params) {
      const value = params[key];
      if (value === last[key] || value === undefined) continue;
      if (!axes.has(key)) note(key, valueText(value), result => valueText(result.params[key]));
      for (let i = 0; Array.isArray(value) && value.length > 1 && i < Math.min(value.length, 8); i++)
        note(`${key}[${i}]`, valueText(value[i]), result => valueText(result.params[key]?.[i]));
    }
    last = params;
  }
  const all = new Map([...axes].sort(([a], [b]) => a.localeCompare(b)));
  for (const field of ["op", "suite", "backend", "variant"])
    all.set(all.has(field) ? `(${field})` : field, result => result[field]);
  return all;
}

const collator = new Intl.Collator("en", {numeric: true});

// Sorts an axis's values, and joins neighbours where there are more than `most`.
function makeBins(values, most) {
  const sorted = [...new Set(values)].sort((a, b) =>
    typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a ?? "", b ?? ""));
  const size = Math.ceil(sorted.length / most), labels = [], places = new Map();
  sorted.forEach((value, i) => places.set(value, Math.floor(i / size)));
  for (let i = 0; i < sorted.length; i += size) {
    const end = Math.min(i + size, sorted.length) - 1;
    labels.push(`${sorted[i] ?? "none"}${end > i ? ` … ${sorted[end]}` : ""}`);
  }
  return {labels, places};
}

// Operators have different parameters, so several are first told apart. For one, the two parameters
// with the most values say most.
function defaultAxes(axes, results) {
  if (results.some(result => result.op !== results[0].op))
    return ["op", axes.has("dtype") ? "dtype" : "backend"];
  const sample = results.filter((_, i) => i % Math.ceil(results.length / 2003) === 0);
  const size = read => new Set(sample.map(read)).size;
  const ranked = [...axes].filter(([name]) => !axes.has(`${name}[0]`) && !axes.has(`${name}[1]`))
      .map(([name, read]) => ({name, read, size: size(read)})).sort((a, b) => b.size - a.size);
  const first = ranked[0];
  const second = ranked.slice(1).find(other =>
    size(result => `${first.read(result)} ${other.read(result)}`) > first.size) ?? ranked[1];
  return [second.name, first.name];
}

// ---- The heat map

function summarize(results) {
  const counts = {};
  let ratio = 0;
  for (const result of results) {
    counts[result.shown] = (counts[result.shown] ?? 0) + 1;
    if (result.status === "pass") ratio = Math.max(ratio, result.ratio);
  }
  const present = STATUSES.filter(status => counts[status]).reverse();
  return {counts, ratio, worst: present[0],
          failed: (counts.fail ?? 0) + (counts.crash ?? 0) + (counts.timeout ?? 0),
          text: present.map(status => `${whole(counts[status])} ${status}`).join(", ")};
}

function drawCell(results, title, key, isDense) {
  const {worst, ratio, failed, text, counts} = summarize(results);
  const cell = element("td", {className: failed ? "dark" : "",
      title: `${title}: ${text}${counts.pass ? `; largest error ratio that passed ${ratioText(ratio)}` : ""}`},
      isDense ? "" : failed ? `${failed}✗` : worst === "pass" ? ratioText(ratio) : "");
  cell.dataset.cell = key;
  return colored(cell, COLORS[worst] ?? passColor(ratio));
}

function drawMap(view) {
  const names = [$("rows").value, $("columns").value];
  const [ys, xs] = names.map(name => view.results.map(view.axes.get(name)));
  const rows = makeBins(ys, MAX_ROWS), columns = makeBins(xs, MAX_COLUMNS);
  let next = 0;
  const cells = group(view.results, () =>
    rows.places.get(ys[next]) * MAX_COLUMNS + columns.places.get(xs[next++]));
  const titleOf = key => `${names[0]} ${rows.labels[Math.floor(key / MAX_COLUMNS)]}, ` +
                         `${names[1]} ${columns.labels[key % MAX_COLUMNS]}`;
  const isDense = columns.labels.length > 28;
  const isUpright = columns.labels.some(label => label.length > (isDense ? 2 : 7));
  $("map").className = `${isDense ? "dense" : ""} ${isUpright ? "upright" : ""}`;
  $("map").replaceChildren(
    element("thead", {}, element("tr", {}, element("th", {}, `${names[0]} ↓  ${names[1]} →`),
      ...columns.labels.map(label => element("th", {title: label}, element("span", {}, label))))),
    element("tbody", {}, ...rows.labels.map((label, y) => element("tr", {},
      element("th", {title: label}, label), ...columns.labels.map((_, x) => {
        const key = y * MAX_COLUMNS + x;
        return cells.has(key) ? drawCell(cells.get(key), titleOf(key), key, isDense) : element("td", {});
      })))));
  $("map").onclick = ({target}) => {
    const key = Number(target.dataset.cell);
    if (!cells.has(key)) return;
    pickCell(view, {results: cells.get(key), title: titleOf(key)});
    target.classList.add("picked");
  };
  $("cell-note").textContent = "A cell shows the worst of its results: the number of failures, or " +
      "else the largest error over its bound. Click one to list its results.";
  pickCell(view, null);
}

function pickCell(view, cell) {
  document.querySelector(".picked")?.classList.remove("picked");
  view.listed = cell?.results ?? view.results;
  $("clear-cell").hidden = !cell;
  $("clear-cell").textContent = `Only ${cell?.title} ✕`;
  $("show").value = view.listed.some(isFailure) ? "failures" : "all, worst first";
  drawList(view);
}

// ---- Results

const SHOWN = {
  "failures": isFailure,
  "known failures": result => result.shown === "known",
  "unexpected passes": result => result.known && result.status === "pass",
  "unsupported and skipped": result => STATUSES.indexOf(result.shown) < STATUSES.indexOf("pass"),
  "fastest variants": result => result.fastest,
  "all, worst first": () => true,
};

function drawPicture({rows, columns, cells, label}) {
  if (!(rows > 0 && columns > 0 && rows * columns === cells?.length))
    return element("figure", {className: "note"}, "The page is full; the picture is in the JSONL file.");
  const canvas = element("canvas", {width: columns, height: rows});
  const scale = Math.min(278 / columns, 160 / rows, 24);
  canvas.style.width = `${Math.max(columns * scale, 12)}px`;
  canvas.style.height = `${Math.max(rows * scale, 12)}px`;
  const pen = canvas.getContext("2d"), colors = [...PASS_COLORS, ...WRONG_COLORS];
  [...cells].forEach((cell, i) => {
    pen.fillStyle = colors[cell] ?? NAN_COLOR;
    pen.fillRect(i % columns, Math.floor(i / columns), 1, 1);
  });
  return element("figure", {}, canvas, element("figcaption", {}, label ?? ""),
    element("div", {className: "key"}, swatch(PASS_COLORS[1]), "right", swatch(WRONG_COLORS[2]),
            "wrong", swatch(NAN_COLOR), "NaN"));
}

function drawResult(result) {
  const line = (label, text, className) => text === undefined ? "" : element("p", {},
    element("span", {className: "note"}, label), className ? element("code", {className}, text) : text);
  const facts = [
    result.status === "pass" || result.status === "fail" ? `error ratio ${ratioText(result.ratio)}` : "",
    result.time_us ? `${short(result.time_us)} µs, ${short(result.gflops ?? 0)} GFLOP/s, ` +
                     `${short(result.gbps ?? 0)} GB/s${result.fastest ? ", the fastest" : ""}` : "",
    result.data ? `${result.data} data` : "", result.suite ? `suite ${result.suite}` : ""];
  const card = element("div", {className: "result"},
    element("div", {},
      element("p", {}, element("b", {className: isFailure(result) ? "bad" : ""}, result.status),
              ` ${result.backend}/${result.variant} `, element("code", {}, result.case), " ",
              element("span", {className: "note"}, facts.filter(Boolean).join(" · "))),
      line("", result.message), line("Where: ", result.where), line("Known: ", result.known),
      line("Repeat: ", result.repro, "command"),
      line("Smallest: ", result.shrunk_repro, "command"),
      line("Tensors: ", result.dump, "command")),
    result.picture ? drawPicture(result.picture) : "");
  card.style.borderLeftColor = COLORS[result.shown] ?? PASS_COLORS[3];
  return card;
}

function drawList(view) {
  const listed = view.listed.filter(SHOWN[$("show").value]);
  if ($("show").value === "all, worst first")
    listed.sort((a, b) => STATUSES.indexOf(b.shown) - STATUSES.indexOf(a.shown) || b.ratio - a.ratio);
  if ($("show").value === "failures") {
    // Each variant's first failure comes before any variant's second.
    for (const members of group(listed, variantKey).values()) members.forEach((result, i) => result.turn = i);
    listed.sort((a, b) => a.turn - b.turn);
  }
  $("list").replaceChildren();
  const show = count => {
    const start = $("list").childElementCount;
    $("list").append(...listed.slice(start, start + count).map(drawResult));
    $("list-note").textContent = `${whole($("list").childElementCount)} of ${whole(listed.length)}`;
    $("more").hidden = $("list").childElementCount === listed.length;
  };
  $("more").onclick = () => show(10 * PAGE);
  show(PAGE);
}

// ---- Variants

const median = numbers => Float64Array.from(numbers).sort()[numbers.length >> 1];

function timeCells(results, bestTimes) {
  const timed = results.filter(result => result.time_us > 0);
  if (timed.length === 0) return Array.from({length: 5}, () => element("td", {}));
  const shares = timed.map(result => bestTimes.get(`${result.backend} ${result.case}`) / result.time_us);
  const speed = Math.exp(shares.reduce((sum, share) => sum + Math.log(share), 0) / shares.length);
  const bar = element("span", {className: "bar"});
  bar.style.width = `${120 * speed}px`;
  return [...["time_us", "gflops", "gbps"].map(key =>
            element("td", {}, short(median(timed.map(result => result[key] ?? 0))))),
          element("td", {}, whole(shares.filter(share => share === 1).length)),
          element("td", {className: "speed"}, bar, `${Math.round(100 * speed)}%`)];
}

function drawVariants(view, bestTimes) {
  const isTimed = bestTimes.size > 0;
  const titles = ["Backend", "Operator", "Variant", "Passed", "Failed", "Largest ratio that passed",
    ...isTimed ? ["Median µs", "GFLOP/s", "GB/s", "Fastest in", "Speed against the fastest"] : []];
  const variants = [...group(view.results, variantKey)]
      .sort(([a], [b]) => collator.compare(a, b));
  $("variants").replaceChildren(
    element("thead", {}, element("tr", {}, ...titles.map((title, i) =>
      element("th", {className: i === 10 ? "speed" : ""}, title)))),
    element("tbody", {}, ...variants.map(([, results]) => {
      const {counts, failed, ratio} = summarize(results), {backend, op, variant} = results[0];
      return element("tr", {},
        ...[backend, op, variant, whole(counts.pass ?? 0)].map(text => element("td", {}, text)),
        element("td", {className: failed ? "bad" : ""}, whole(failed)),
        element("td", {}, counts.pass ? ratioText(ratio) : ""),
        ...isTimed ? timeCells(results, bestTimes) : []);
    })));
  $("time-note").textContent = isTimed
    ? "Speed is the geometric mean, over a variant's cases, of the backend's best time over its own."
    : "A sweep with --time adds each variant's times here.";
}

function drawUnreached({header, results}) {
  const reached = new Set(results.filter(result => result.status === "pass" || result.repro)
      .map(variantKey));
  for (const {backend, variants = []} of header.backends ?? []) {
    const missed = variants.filter(({op, name}) => !reached.has(`${backend} ${op} ${name}`));
    for (const [op, members] of group(missed, variant => variant.op)) {
      $("unreached").append(element("div", {}, `${backend} ${op}: `,
        element("code", {className: "note"}, members.map(variant => variant.name).join(" "))));
    }
  }
  if (!$("unreached").hasChildNodes()) $("unreached").append("Every variant ran.");
}

// ---- The page

function drawHeader({header, results, cases}) {
  const {counts, failed} = summarize(results), passed = counts.pass ?? 0;
  const verdict = `${whole(passed)} passed, ${whole(failed)} failed, ` +
                  `${whole(results.length - passed - failed)} skipped`;
  Object.assign($("verdict"), {textContent: verdict, className: failed || !passed ? "bad" : "good"});
  document.title = `Sweep report: ${verdict}`;
  $("facts").append(...[
    ...(header.backends ?? []).map(({backend, device, driver}) =>
      `${backend}: ${device}${driver ? ` (${driver})` : ""}`),
    [`Tenon ${header.build}`, ...header.settings ?? [], ...header.selection ?? [], ...header.grids ?? []].join(" "),
  ].map(text => element("div", {}, text)));
  const unexpected = results.filter(SHOWN["unexpected passes"]).length;
  $("warning").textContent = [
    cases === undefined ? "The sweep has not finished, or was killed." : "",
    cases < header.cases ? `Only ${whole(cases)} of ${whole(header.cases)} cases have results.` : "",
    header.missing ?? "", unexpected ? `Unexpected passes: ${whole(unexpected)}.` : ""].join(" ").trim();
  $("warning").hidden = !$("warning").textContent;
  $("legend").append("error ratio",
    ...[0, 0.03, 0.1, 0.3, 1].flatMap(ratio => [swatch(passColor(ratio)), ratio]),
    ...Object.entries(COLORS).reverse().flatMap(([status, color]) => [swatch(color), status]));
}

// Returns whether the choice is still there.
function setOptions(select, names, any) {
  const before = select.value;
  select.replaceChildren(...any ? [new Option(any, "")] : []);
  for (const name of names) select.append(new Option(name, name));
  const stays = [...select.options].some(option => option.value === before);
  if (stays) select.value = before;
  return stays;
}

function start() {
  const sweep = readRecords(), view = {}, bestTimes = new Map();
  const fields = ["op", "suite", "backend", "variant"];
  for (const {backend, case: id, time_us: time} of sweep.results) {
    if (time > 0) bestTimes.set(`${backend} ${id}`, Math.min(time, bestTimes.get(`${backend} ${id}`) ?? time));
  }
  let axesAreChosen = false;
  const update = () => {
    view.results = sweep.results;
    for (const field of fields) {
      const names = new Set(view.results.map(result => result[field]).filter(Boolean));
      setOptions($(field), [...names].sort(collator.compare), "all");
      const wanted = $(field).value;
      if (wanted) view.results = view.results.filter(result => result[field] === wanted);
    }
    for (const word of $("search").value.toLowerCase().split(/\s+/).filter(Boolean))
      view.results = view.results.filter(result => result.case.includes(word));
    $("counts").textContent = summarize(view.results).text || "no results";
    view.axes = findAxes(view.results);
    const stay = ["rows", "columns"].map(id => setOptions($(id), view.axes.keys()));
    if (!axesAreChosen || stay.includes(false))
      [$("rows").value, $("columns").value] = defaultAxes(view.axes, view.results);
    drawMap(view);
    drawVariants(view, bestTimes);
  };
  for (const id of [...fields, "search"]) $(id).onchange = update;
  $("rows").onchange = $("columns").onchange = () => {
    axesAreChosen = true;
    drawMap(view);
  };
  setOptions($("show"), Object.keys(SHOWN));
  $("show").onchange = () => drawList(view);
  $("clear-cell").onclick = () => pickCell(view, null);
  drawHeader(sweep);
  drawUnreached(sweep);
  update();
}

addEventListener("DOMContentLoaded", start);
