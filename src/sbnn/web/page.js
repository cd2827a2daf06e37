// Names and levels are the user's own, so they only ever enter the page as text nodes.
const byId = (id) => document.getElementById(id);
const SIDES = ["a", "b"];
const percent = (share) => `${(100 * share).toFixed(Math.abs(share) < 0.1 ? 1 : 0)}%`;
const chance = (share) => (share > 0.99 ? "over 99%" : share < 0.001 ? "under 0.1%" : percent(share));

function make(tag, attributes = {}, ...children) {
  const drawn = ["svg", "rect"].includes(tag);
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
  return (value) => value.toLocaleString(undefined, { maximumFractionDigits: digits });
}

async function post(path, body) {
  const response = await fetch(path, { method: "POST", body }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

function control(input, side, at) {
  const label = `${input.name}${side === "b" ? ", setting B" : ""}`;
  const options = (input.levels ?? []).map((level) => make("option", { value: level }, level));
  const extras = [];
  let box = make("input", { type: "text" });
  if (input.whole) {
    box = make("select", {}, ...options, make("option", { value: "" }, "(not known)"));
  } else if (input.levels) {
    box.setAttribute("list", `levels-${side}-${at}`);
    extras.push(make("datalist", { id: `levels-${side}-${at}` }, ...options));
  } else if (input.kind === "date") {
    box.type = input.value.includes("T") ? "datetime-local" : "date";
  } else if (input.kind !== "text") {
    box = make("input", { type: "number", step: "any" });
    const step = 10 ** Math.floor(Math.log10((input.high - input.low) / 40 || 1));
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
  if (view.change) {
    const { mean, lower, upper, chance_positive: rise } = view.change;
    const size = `${signed(mean)} (${sure} interval ${signed(lower)} to ${signed(upper)})`;
    const text = `From A to B, ${subject} changes by ${size}. The chance that it rises is ${chance(rise)}.`;
    parts.push(make("h3", {}, "The difference"), make("p", { class: "change" }, text));
  }
  const reasons = view.reasons.map(([name, value]) => [name, value, SIDES[+two]]);
  const start = `Over the training rows, ${subject} averages ${show(view.base)}. Each column adds:`;
  parts.push(make("h3", {}, two ? "Why, for B" : "Why"), make("p", { class: "hint" }, start));
  return make("section", {}, ...parts, bars(reasons, signed, true));
}

// One request at a time. Changes made meanwhile are sent when it has been answered.
let [busy, changed] = [false, false];
async function refresh() {
  changed = true;
  if (busy) return;
  for (busy = true; changed; busy = changed) {
    changed = false;
    let fault = "";
    try {
      const records = (byId("compare").checked ? [0, 1] : [0]).map(record);
      const views = await (await post("view", JSON.stringify(records))).json();
      byId("results").replaceChildren(...views.map(section));
      const said = document.querySelectorAll("#results :is(.headline, .warning)");
      byId("spoken").textContent = [...said].map((line) => line.textContent).join(" ");
    } catch (error) {
      fault = error.message;
    }
    Object.assign(byId("fault"), { textContent: fault, hidden: !fault });
    byId("results").classList.toggle("stale", Boolean(fault));
  }
}

async function upload(event) {
  event.preventDefault();
  const [file] = byId("file").files;
  const query = new URLSearchParams([...new FormData(event.target), ["name", file.name]]);
  byId("uploaded").textContent = "Working…";
  try {
    const response = await post(`file?${query}`, file);
    const download = response.headers.get("Content-Disposition").split('"')[1];
    make("a", { href: URL.createObjectURL(await response.blob()), download }).click();
    byId("uploaded").textContent = `Saved as ${download}.`;
  } catch (error) {
    byId("uploaded").textContent = error.message;
  }
}

const model = await (await fetch("model")).json();
const controls = model.inputs.map((input, at) => SIDES.map((side) => control(input, side, at)));
document.title = document.querySelector("h1").textContent = `Predict ${model.targets.join(", ")}`;
model.inputs.forEach((input, at) => {
  const show = input.kind === "date" ? String : formatter((input.high - input.low) / 10);
  const seen = "low" in input ? ` seen from ${show(input.low)} to ${show(input.high)}` : "";
  const legend = make("legend", {}, input.name, make("span", { class: "hint" }, seen));
  byId("controls").append(make("fieldset", {}, legend, ...controls[at].map((own) => own.row)));
});
byId("compare").oninput = ({ target }) => {
  byId("settings").classList.toggle("comparing", target.checked);
  for (const [a, b] of target.checked ? controls : []) {
    b.box.value = a.box.value;
    b.box.oninput?.();
  }
};
byId("settings").oninput = refresh;
byId("settings").onsubmit = (event) => event.preventDefault();
byId("upload").onsubmit = upload;
refresh();
