// The advice, the table of kernels, and the choice that the other sections follow.
const FIRST_ADVICE = 8;
const ranked = [...record.profiles].sort((a, b) => b.total_ns - a.total_ns);
const groupsOf = (profile) => profile.grid.map((items, axis) => Math.ceil(items / profile.block[axis]));
const shapeText = (sizes) => sizes.join("×").replace(/(×1)+$/, "");
const launchText = (profile) =>
  (profile.mixed ? "other launches" : `${shapeText(groupsOf(profile))} of ${shapeText(profile.block)}`);
const timeOfKernel = (id) => sum(ranked.filter((each) => each.kernel_id === id).map((each) => each.total_ns));
let chosenProfile, kernelRows = [];

function chooseProfile(profile, row) {
  chosenProfile = profile;
  document.getElementById("choice").value = record.profiles.indexOf(profile);
  kernelRows.forEach((each, index) => each.classList.toggle("chosen", ranked[index] === profile));
  showTime(profile);
  showAccess(profile);
  showCode(profile, row);
  showRoofline(profile, chooseProfile);
  showMemory(profile);
  showOccupancy(profile);
}

function showAdvice(most) {
  const entries = record.advice.slice(0, most).map((advice, index) => {
    const profile = record.profiles[advice.profile_id];
    const click = () => chooseProfile(profile, advice.instruction);
    const hasAccess = profile.accesses.some((each) => each.instructions.includes(advice.instruction));
    return html("div", { class: `advice ${advice.severity}` },
      html("h3", {}, `${index + 1}. ${advice.title}`, html("span", { class: "severity" }, advice.severity)),
      html("a", { href: "#code", click }, `${kernelOf(profile).short_name} ${placeOf(advice)}`),
      sourceAt(advice) && html("code", {}, sourceAt(advice).trim()),
      html("p", {}, advice.evidence, " ", hasAccess && html("a", { href: "#access", click }, "See the lanes.")),
      html("p", {}, html("b", {}, "Fix: "), advice.fix),
      advice.saving_ns > 0 && html("p", {}, html("b", {}, "Modelled saving: "), `about ${duration(advice.saving_ns)}, ` +
        `of the kernel's ${duration(timeOfKernel(profile.kernel_id))}.`),
      advice.saving_ns === 0 && html("p", {}, html("b", {}, "Modelled saving: "), "none, until the bottleneck is relieved."));
  });
  const rest = record.advice.length - entries.length;
  show("advice", entries,
    !entries.length && html("p", {}, ranked.length ? "None of the usual faults was found." : "No kernel ran."),
    rest > 0 && html("button", { click: () => showAdvice(Infinity) }, `Show ${rest} more`));
}

function showKernels() {
  const whole = sum(ranked.map((profile) => profile.total_ns));
  kernelRows = ranked.map((profile) => {
    const c = profile.counters;
    return html("tr", { ...choosable(() => chooseProfile(profile)), title: kernelOf(profile).name },
      cell(kernelOf(profile).short_name, "text"), cell(launchText(profile), "text"),
      [count(profile.dispatches), duration(profile.predicted_ns), percent(profile.total_ns, whole),
       unitName(profile.bound), `${Math.round(profile.occupancy.percent)}%`, percent(c.active_lanes, c.lane_slots),
       percent(c.bytes_used, c.bytes_moved), percent(c.l2_hits, c.l2_hits + c.l2_misses),
       percent(c.lds_conflict_cycles, c.lds_cycles)].map((text) => cell(text)));
  });
  show("kernels", html("div", { class: "scroll" }, html("table", {},
    headings("<Kernel", "<Blocks of threads", "Calls", "Each (modelled)", "Of the run", "Bound by", "Occupancy",
             "Active lanes", "Bytes used", "L2 hits", "LDS conflicts"), kernelRows)));
}

function start() {
  const dispatches = sum(ranked.map((profile) => profile.dispatches));
  const builtIn = ranked.filter((profile) => kernelOf(profile).built_in);
  document.title = `${record.command.join(" ")} – softwave profile`;
  fill(document.getElementById("about"), {}, [
    facts([
      ["Command", record.command.join(" ").slice(0, 200)],
      ["GPU", record.gpus.map((gpu) => `${gpu.product} (${gpu.target})`).join(", ") || "none"],
      ["Dispatches", count(dispatches)],
      ["Kernel time (modelled)", duration(sum(ranked.map((profile) => profile.total_ns)))],
      builtIn.length > 0 && ["Of it, in built-in kernels", duration(sum(builtIn.map((profile) => profile.total_ns)))],
      record.exit_status && ["Exit status", String(record.exit_status)],
    ]),
    record.complete === false && html("p", { class: "caution" }, "This profile is incomplete."),
    html("p", { class: "help" }, [`Times are modelled, by a ${record.time_model}, and not measured.`, ...record.notes].join(" ")),
  ]);
  if (!ranked.some((profile) => profile.timing))
    for (const element of document.querySelectorAll("#time, [href='#time']")) element.remove();
  showAdvice(FIRST_ADVICE);
  showKernels();
  showTimeline(chooseProfile);
  const choice = document.getElementById("choice");
  fill(choice, { change: () => chooseProfile(record.profiles[choice.value]) }, ranked.map((profile) =>
    html("option", { value: record.profiles.indexOf(profile) }, `${kernelOf(profile).short_name}, ${launchText(profile)}`)));
  const [first] = record.advice;
  if (ranked.length) return chooseProfile(first ? record.profiles[first.profile_id] : ranked[0], first?.instruction);
  for (const element of document.querySelectorAll(".detail, #kernels, #choice, nav")) element.remove();
}

start();
