// Names and levels are the user's own, so they only ever enter the page as text nodes.
const byId = (id) => document.getElementById(id);
const SIDES = ["a", "b"];
const percent = (share) => `${(100 * share).toFixed(Math.abs(share) < 0.1 ? 1 : 0)}%`;
const chance = (share) => (share > 0.99 ? "over 99%" : share < 0.001 ? "under 0.1%" : percent(share));

function make(tag, attributes = {}, ...children) {
  const drawn = ["svg", "rect", "polygon", "polyline"].includes(tag);
  const node = drawn
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Enough digits to tell apart values that differ by a hundredth of the spread.
function formatter(spread) {
  const digits = Math.max(0, 2 - Math.floor(Math.log10(spread || 1)));
  if (digits > 8) return (value) => value.toPrecision(4);
  // A year has no comma.
  const style = (value) => ({ maximumFractionDigits: digits, useGrouping: Math.abs(value) >= 1e4 });
  return (value) => value.toLocaleString(undefined, style(value));
}

async function post(path, body) {
  const response = await fetch(path, { method: "POST", body }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({ error: "The server could not answer that." }));
  throw Object.assign(new Error(refusal.error), { choices: refusal.choices });
}

function control(input, side, at) {
  const label = `${input.name}${side === "b" ? ", setting B" : ""}`;
  const options = (input.levels ?? []).map((level) => make("option", { value: level }, level));
  const extras = [];
  let box = make("input", { type: "text" });
  if (input.switch) {
    box = make("input", { type: "checkbox", role: "switch" });
    box.checked = input.value === input.switch[1];
  } else if (input.whole) {
    box = make("select", {}, ...options, make("option", { value: "" }, "(not known)"));
  } else if (input.levels) {
    box.setAttribute("list", `levels-${side}-${at}`);
    extras.push(make("datalist", { id: `levels-${side}-${at}` }, ...options));
  } else if (input.kind === "date") {
    box.type = input.value.includes("T") ? "datetime-local" : "date";
    box.max = input.value.includes("T") ? "9999-12-31T23:59" : "9999-12-31";
  } else if (input.kind !== "text") {
    box = make("input", { type: "number", step: input.integer ? 1 : "any" });
    const fine = 10 ** Math.floor(Math.log10((input.high - input.low) / 40 || 1));
    const step = input.integer ? Math.max(fine, 1) : fine;
    const [min, max] = [Math.ceil(input.low / step) * step, input.high];
    const slider = make("input", { type: "range", min: min.toPrecision(12), max, step });
    slider.ariaLabel = `${label}, slider`;
    slider.value = input.value;
    slider.oninput = () => (box.value = slider.value);
    box.oninput = () => (slider.value = box.value);
    extras.push(slider);
  }
  box.ariaLabel = label;
  box.value = input.value;
  const row = make("div", { class: `control ${side}` }, make("b", {}, side.toUpperCase()));
  row.append(...extras, box);
  return { box, row };
}

function record(side) {
  const cells = model.inputs.map((input, at) => {
    const box = controls[at][side].box;
    if (input.switch) return [input.name, input.switch[+box.checked]];
    // A date that is half typed, or whose year is, has no value yet.
    if (input.kind === "date") return [input.name, /^[1-9]/.test(box.value) ? box.value : null];
    if (box.validity.badInput) throw new Error(`${input.name} is not a valid ${box.type}.`);
    return [input.name, box.value === "" ? null : box.type === "number" ? +box.value : box.value];
  });
  return Object.fromEntries(cells);
}

function distribution(view, show) {
  const count = view.edges.length - 1;
  const top = Math.max(...view.bars.flat());
  const rectangles = view.bars.flatMap((bars, side) =>
    bars.map((share, at) => {
      const [low, high] = view.intervals[side];
      const inside = view.edges[at + 1] >= low && view.edges[at] < high ? "inside" : "";
      const height = Math.max(share / top, 0);
      const shape = { x: at + 0.05, y: 1 - height, width: 0.9, height };
      return make("rect", { ...shape, class: `${SIDES[side]} ${inside}` });
    }),
  );
  const frame = { viewBox: `0 0 ${count} 1`, preserveAspectRatio: "none", role: "img" };
  const [first, last] = [view.edges[0], view.edges[count]];
  const ticks = [first, (first + last) / 2, last].map((value) => make("span", {}, show(value)));
  return [
    make("svg", { ...frame, "aria-label": "How likely each value is" }, ...rectangles),
    make("div", { class: "axis hint" }, ...ticks),
  ];
}

// Each line is a name, a value and a colour. Bars start at zero, which is in the middle if signed.
function bars(lines, show, signed) {
  const most = signed ? 2 * Math.max(...lines.map(([, value]) => Math.abs(value)), 1e-300) : 1;
  const rows = lines.map(([name, value, side]) => {
    const bar = make("div", { class: `bar ${side}` });
    bar.style.width = `${(100 * Math.abs(value)) / most}%`;
    bar.style.marginLeft = signed ? `${50 + (100 * Math.min(value, 0)) / most}%` : 0;
    const cells = [make("td", {}, bar), make("td", {}, show(value))];
    return make("tr", {}, make("th", { scope: "row" }, name), ...cells);
  });
  return make("table", {}, ...rows);
}

// The prediction along one input: a line in its band or, for levels, a bar each.
function along({ name, places, mean, lower, upper }, show, sure, side) {
  const input = model.inputs.find((own) => own.name === name);
  const [least, most] = [Math.min(...lower), Math.max(...upper)];
  const heading = make("h3", {}, `As ${name} changes, and all else stays`);
  if (input.levels) {
    const range = (at) => `${show(mean[at])} (${show(lower[at])} to ${show(upper[at])})`;
    return [heading, ...places.map((level, at) => make("p", { class: "along" }, `${level}: ${range(at)}`))];
  }
  const point = (value, at) => `${at / (places.length - 1 || 1)},${(most - value) / (most - least || 1)}`;
  const band = [...upper.map(point), ...lower.map(point).reverse()].join(" ");
  const frame = { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", class: `along ${side}` };
  const shapes = [make("polygon", { points: band }), make("polyline", { points: mean.map(point).join(" ") })];
  const ends = [input.low, input.high].map((value) => make("span", {}, shown(input)(value)));
  const course = `It goes from ${show(mean[0])} to ${show(mean.at(-1))}.`;
  const hint = `${course} The band is the ${sure} interval, and spans ${show(least)} to ${show(most)}.`;
  return [
    heading,
    make("svg", { ...frame, "aria-label": course }, ...shapes),
    make("div", { class: "axis hint" }, ...ends),
    make("p", { class: "hint" }, hint),
  ];
}

function difference(view, subject, show, signed, sure) {
  if (view.same) return "A and B are the same.";
  if (!view.change) {
    const [a, b] = view.chances.map((own) => own[view.classes.indexOf(view.subject)]);
    return `At ${b > a ? "B" : "A"}, ${subject} is higher: it is ${show(a)} at A, and ${show(b)} at B.`;
  }
  const { mean, lower, upper, chance_positive: rise } = view.change;
  if (!lower && !upper) return `A and B give the same ${view.classes ? "chances" : subject}.`;
  const size = `${signed(mean)} (${sure} interval ${signed(lower)} to ${signed(upper)})`;
  const higher = `${rise > 0.5 ? "B" : "A"} is higher, with a chance of ${chance(Math.max(rise, 1 - rise))}`;
  return `From A to B, ${subject} changes by ${size}. ${higher}.`;
}

function section(view) {
  const two = view.notes.length > 1;
  const tag = (side) => (two ? `${SIDES[side].toUpperCase()}: ` : "");
  const show = view.classes ? percent : formatter((view.edges.at(-1) - view.edges[0]) / 4);
  const signed = (value) => (value < 0 ? "−" : "+") + show(Math.abs(value));
  const sure = `${+(100 * view.coverage).toFixed(2)}%`;
  const parts = [make("h2", {}, view.target)];
  view.notes.forEach((note, side) => {
    let text;
    if (view.classes) {
      const best = view.chances[side].indexOf(Math.max(...view.chances[side]));
      text = `Most likely ${view.classes[best]}, with a chance of ${chance(view.chances[side][best])}.`;
    } else {
      const [low, high] = view.intervals[side].map(show);
      text = `${show(view.means[side])} is expected, and ${sure} of results lie from ${low} to ${high}.`;
    }
    parts.push(make("p", { class: `headline ${SIDES[side]}` }, tag(side) + text));
    if (note) parts.push(make("p", { class: "warning" }, `${tag(side)}The model doesn't know this case well: ${note}.`));
  });
  if (view.classes) {
    const lines = view.classes.flatMap((name, at) =>
      view.chances.map((own, side) => [tag(side) + name, own[at], SIDES[side]]),
    );
    parts.push(bars(lines, show, false));
  } else {
    parts.push(...distribution(view, show));
  }
  const subject = view.classes ? `the chance of ${view.subject}` : view.target;
  if (two) {
    const text = difference(view, subject, show, signed, sure);
    parts.push(make("h3", {}, "The difference"), make("p", { class: "change" }, text));
  }
  const reasons = view.reasons.map(([name, value]) => [name, value, SIDES[+two]]);
  const start = `Over the training rows, ${subject} averages ${show(view.base)}. Each column adds:`;
  parts.push(make("h3", {}, two ? "Why, for B" : "Why"), make("p", { class: "hint" }, start));
  const curve = view.along ? along(view.along, show, sure, SIDES[+two]) : [];
  return make("section", {}, ...parts, bars(reasons, signed, true), ...curve);
}

function markStale(stale, fault = "") {
  for (const id of ["results", "glance"]) byId(id).classList.toggle("stale", stale);
  Object.assign(byId("fault"), { textContent: fault, hidden: !fault });
  byId("outdated").hidden = !stale;
  byId("glance").querySelector(".fault")?.remove();
  if (fault) byId("glance").prepend(make("span", { class: "warning fault" }, fault));
}

// One request at a time. Changes made meanwhile are sent when it has been answered.
let [busy, changed] = [false, false];
async function refresh() {
  changed = true;
  markStale(true);
  if (busy) return;
  for (busy = true; changed; busy = changed) {
    changed = false;
    try {
      const records = (byId("compare").checked ? [0, 1] : [0]).map(record);
      const query = new URLSearchParams({ along: byId("along").value });
      const views = await (await post(`view?${query}`, JSON.stringify(records))).json();
      byId("results").replaceChildren(...views.map(section));
      const said = [...document.querySelectorAll("#results :is(.headline, .warning)")];
      byId("spoken").textContent = said.map((line) => line.textContent).join(" ");
      const copy = (line) => make("span", { class: line.matches(".warning") ? "warning" : "" }, line.textContent);
      byId("glance").replaceChildren(...said.map(copy));
      markStale(changed);
    } catch (error) {
      markStale(true, error.message);
    }
  }
}

// For each setting that may make a file readable: a value's label, and how the server takes it.
const WAYS_ON = {
  encoding: (value) => [`Read it as ${value === "cp1252" ? "Western European" : "UTF-16"} text`, value],
  sheet: (value) => [`Use the sheet ${value}`, value],
  missing: (value) => [`Take “${value}” as not known`, value],
  decimal: (value) => [`Decimals are written 1${value}5`, value === "," ? "comma" : "point"],
  dates: (value) => [`The ${value === "dmy" ? "day" : "month"} comes first`, value],
};
let chosen = new URLSearchParams();

function waysOn(choices = {}) {
  return Object.entries(choices).flatMap(([setting, values]) =>
    (setting in WAYS_ON ? values : []).map((value) => {
      const [label, sent] = WAYS_ON[setting](value);
      const button = make("button", { type: "button" }, label);
      button.onclick = () => {
        chosen[setting === "missing" ? "append" : "set"](setting, sent);
        upload();
      };
      return button;
    }),
  );
}

function account({ rows, flagged, warnings, totals, coverage }, saved) {
  const counted = `${rows.toLocaleString()} ${rows === 1 ? "row" : "rows"}`;
  const sums = totals.map(({ name, is_class, mean, lower, upper }) => {
    const show = formatter(upper - lower);
    const what = is_class ? `The number of rows with ${name}` : `The total of ${name}`;
    const range = `with a ${+(100 * coverage).toFixed(2)}% interval from ${show(lower)} to ${show(upper)}`;
    return make("p", { class: "total" }, `${what} is expected to be ${show(mean)}, ${range}.`);
  });
  const odd = `The model doesn't know ${flagged.toLocaleString()} of them well. The last column says why.`;
  const cautions = [...(flagged ? [odd] : []), ...warnings].map((text) => make("p", { class: "warning" }, text));
  return [make("p", {}, `Predicted ${counted}, and saved them as ${saved}.`), ...cautions, ...sums];
}

async function upload() {
  const [file] = byId("file").files;
  const say = (...parts) => byId("uploaded").replaceChildren(...parts);
  say("Working…");
  try {
    // A browser refuses to read a file that has changed since it was chosen.
    const content = await file.arrayBuffer().catch(() => {
      byId("file").value = "";
      throw new Error("The file has changed since you chose it. Choose it again.");
    });
    chosen.set("name", file.name);
    const response = await post(`file?${chosen}`, content);
    const summary = JSON.parse(response.headers.get("Summary"));
    if (!summary.rows) throw new Error("The file has a header, but no rows to predict.");
    const download = response.headers.get("Content-Disposition").split('"')[1];
    make("a", { href: URL.createObjectURL(await response.blob()), download }).click();
    say(...account(summary, download));
  } catch (error) {
    say(make("p", { class: "warning" }, error.message), ...waysOn(error.choices));
  }
}

const shown = (input) => (input.kind === "date" ? String : formatter((input.high - input.low) / 10));
const model = await (await fetch("model")).json();
const controls = model.inputs.map((input, at) => SIDES.map((side) => control(input, side, at)));
document.title = document.querySelector("h1").textContent = `Predict ${model.targets.join(", ")}`;
model.inputs.forEach((input, at) => {
  const ranged = "low" in input && !input.switch;
  const seen = ranged ? ` seen from ${shown(input)(input.low)} to ${shown(input)(input.high)}` : "";
  const legend = make("legend", {}, input.name, make("span", { class: "hint" }, seen));
  byId("controls").append(make("fieldset", {}, legend, ...controls[at].map((own) => own.row)));
  if (input.kind !== "text") byId("along").append(make("option", { value: input.name }, input.name));
});
// B starts as a copy of A, and from then on keeps its own values.
let compared = false;
byId("compare").oninput = ({ target }) => {
  byId("settings").classList.toggle("comparing", target.checked);
  for (const [a, b] of compared ? [] : controls) {
    Object.assign(b.box, { value: a.box.value, checked: a.box.checked });
    b.box.oninput?.();
  }
  compared = true;
};
byId("settings").oninput = byId("along").oninput = refresh;
byId("settings").onsubmit = (event) => event.preventDefault();
byId("file").onchange = () => (chosen = new URLSearchParams());
byId("upload").onsubmit = (event) => {
  event.preventDefault();
  upload();
};
refresh();
