// Where the modelled time goes: the bottleneck, what waves wait for, and one SIMD over time.
const REASONS = {
  issue: ["Issuing", "#19805a", "The wave runs an instruction."],
  unit_busy: ["Unit busy", "#7cc4a4", "Another wave has the unit that it needs."],
  dependency: ["Dependency", "#d9b021", "It needs the result of an instruction just before."],
  memory: ["Memory", "#1f63c6", "It waits for a load or a store."],
  scratch: ["Scratch", "#c2331f", "It waits for a variable that is not in a register."],
  atomics: ["Atomics", "#b63a72", "It waits for an atomic operation."],
  lds: ["LDS", "#e07b28", "It waits for shared memory."],
  scalar_memory: ["Scalar loads", "#7db1ea", "It waits for an argument or a constant."],
  barrier: ["Barrier", "#8a4fc2", "It waits for the other waves of its workgroup."],
};
const MOST_STALLED_LINES = 10;
const reasonOf = (name) => REASONS[name] ?? [name, "#6b7686", ""];
const cyclesOf = (stalls) => sum(Object.values(stalls ?? {}));
const byCycles = (stalls) => Object.entries(stalls).sort((a, b) => b[1] - a[1]);

function stallBar(stalls, most, whole) {
  return html("div", { class: "bar" }, Object.entries(stalls).map(([name, cycles]) => html("i", {
    style: `width:${(100 * cycles) / most}%;background:${reasonOf(name)[1]}`,
    title: `${reasonOf(name)[0]}: ${percent(cycles, whole)}`,
  })));
}

function stallLegend(stalls) {
  return html("table", { class: "legend" }, byCycles(stalls).map(([name, cycles]) => {
    const [title, colour, meaning] = reasonOf(name);
    return html("tr", {}, cell([html("i", { style: `background:${colour}` }), title], "text"),
      cell(percent(cycles, cyclesOf(stalls))), cell(meaning, "text"));
  }));
}

function stalledLines(profile) {
  const whole = cyclesOf(profile.timing.stalls), listing = kernelOf(profile).instructions;
  const lines = profile.lines.filter((line) => cyclesOf(line.stalls) >= whole / 200 && whole)
    .sort((a, b) => cyclesOf(b.stalls) - cyclesOf(a.stalls)).slice(0, MOST_STALLED_LINES);
  const find = (line) => () => {
    showCode(profile, listing.findIndex((each) => isOf(line, each)));
    document.getElementById("code").scrollIntoView();
  };
  return html("div", { class: "scroll" }, html("table", { id: "stalls" },
    headings("<Line", "Share", "<Mostly", "<By reason", "<Source"),
    lines.map((line) => html("tr", choosable(find(line)),
      cell(placeOf(line) || "No source line", "text"), cell(percent(cyclesOf(line.stalls), whole)),
      cell(reasonOf(byCycles(line.stalls)[0][0])[0], "text"),
      cell(stallBar(line.stalls, cyclesOf(lines[0].stalls), whole)),
      cell(html("code", {}, sourceAt(line)?.trim()), "text")))));
}

function wavesPicture({ duration_ns: length, reasons, slots }) {
  const left = 64, width = 1200, row = Math.min(22, 256 / slots.length), bottom = row * slots.length;
  return picture(left + width + 8, bottom + 22, "The waves of one SIMD over time",
    slots.map((moments, slot) => [
      label(left - 8, row * (slot + 0.5) + 3, `Slot ${slot}`, "end", "soft"),
      box(left, row * slot, width, row - 2, "box"),
      [...moments.matchAll(/(\S)\1*/g)].map((run) => {
        const [title, colour] = reasonOf(reasons[run[1]]), step = width / moments.length;
        return svg("rect", { x: left + step * run.index, y: row * slot, width: step * run[0].length,
                             height: row - 2, fill: colour }, svg("title", {}, title));
      })]),
    [0, 1, 2, 3, 4].map((n) => label(left + (width * n) / 4, bottom + 15, duration((length * n) / 4),
                                     ["start", "middle", "middle", "middle", "end"][n], "soft")));
}

function showTime(profile) {
  const { timing } = profile;
  if (!timing) return;
  const warm = Object.entries(timing.warm).map(([cache, share]) => `${percent(share, 1)} in ${cache}`);
  show("time",
    kernelOf(profile).built_in && html("p", { class: "caution" },
      "This is a built-in kernel of softwave's. A card would run AMD's own, which can be many times faster."),
    facts([
      ["Modelled time", duration(profile.predicted_ns)], ["Of it, the launch", duration(timing.launch_ns)],
      ["Bound by", unitName(profile.bound)], ["Clock", `${count(timing.clock_mhz)} MHz`],
      ["Data cached at its start", warm.join(", ") || "none"],
    ]),
    html("div", { class: "columns" },
      html("div", {}, html("h3", {}, "How long each part of the GPU is busy"), boundsPicture(timing.busy_ns)),
      html("div", {}, html("h3", {}, "How waves spend their time"), stallLegend(timing.stalls))),
    html("h3", {}, "Stalls by line"),
    html("p", { class: "help" }, "A wait is counted at the line whose result is awaited. Waiting costs " +
      "nothing while other waves keep the bottleneck busy."),
    stalledLines(profile),
    timing.picture.slots.length > 0 && [
      html("h3", {}, "The waves of one SIMD"),
      html("p", { class: "help" }, "Each row is a slot that holds one wave after another, from the start of the " +
        "dispatch. The colours are those above, and a gap is an empty slot."),
      wavesPicture(timing.picture)]);
}
