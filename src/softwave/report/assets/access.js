// One wave's access: its lanes against LDS banks, or against cache lines.
const activeLanes = (access) =>
  access.addresses.flatMap((address, lane) => (address === null ? [] : [{ lane, address }]));

function collect(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

const laneText = (lanes) => (lanes.length > 1 ? `${lanes.length}×` : lanes[0]);

// A row for each cycle, in which a bank serves one word to every lane that wants it.
function bankPicture(access, banks) {
  const rows = [];
  for (const group of access.lane_groups) {
    const words = new Map(), depth = new Array(banks).fill(0), own = [];
    for (const { lane, address } of activeLanes(access).filter((each) => group.includes(each.lane)))
      for (let word = Math.floor(address / 4); word * 4 < address + access.size; word++)
        collect(words, word, () => []).push(lane);
    for (const [word, lanes] of words) (own[depth[word % banks]++] ??= []).push({ word, lanes });
    rows.push(...own.map((cells, turn) => ({ cells, turn })));
  }
  const extra = rows.filter((row) => row.turn).length, height = rows.length > 16 ? 14 : 24;
  const x = (bank) => 70 + bank * 32, y = (row) => 40 + row * height;
  const broadcasts = rows.some((row) => row.cells.some((each) => each.lanes.length > 1));
  return [
    html("p", {}, html("b", {}, extra ? `${plural(rows.length, "cycle")}, ${count(extra)} of them from conflicts. `
                                      : `${plural(rows.length, "cycle")}, and no conflict. `),
      `A word's bank is its address ÷ 4, modulo ${banks}, and a bank serves one word in a cycle. ` +
      "Numbers are lanes; those in red had to wait.",
      broadcasts && " A × marks lanes that share one word, which is free to read."),
    picture(x(banks) + 4, y(rows.length) + 4, "Lanes against LDS banks",
      label(x(0), 12, "Bank", "start", "soft"),
      Array.from({ length: banks }, (_, bank) => [
        label(x(bank) + 15, 32, String(bank), "middle", "soft"),
        box(x(bank), y(0), 30, rows.length * height, "box")]),
      rows.map(({ cells, turn }, row) => [
        label(62, y(row) + height / 2 + 4, `Cycle ${row + 1}`, "end", "soft"),
        cells.map(({ word, lanes }) => [
          box(x(word % banks), y(row) + 0.5, 30, height - 1, turn ? "bad" : "good",
              `Address ${word * 4}: lane ${lanes.join(", ")}`),
          label(x(word % banks) + 15, y(row) + height / 2 + 4, String(laneText(lanes)), "middle", "inverse")])])),
  ];
}

// A row for each cache line, all of which moves however little of it is wanted.
function linePicture(access, lineBytes) {
  const lines = new Map(), used = new Set();
  const size = access.space === "scratch" ? Math.min(access.size, 4) : access.size;
  for (const { lane, address } of activeLanes(access))
    for (let start = address, end; start < address + size; start = end) {
      const line = Math.floor(start / lineBytes);
      end = Math.min(address + size, (line + 1) * lineBytes);
      const pieces = collect(lines, line, () => new Map());
      collect(pieces, start - line * lineBytes, () => ({ length: end - start, lanes: [] })).lanes.push(lane);
      for (let byte = start; byte < end; byte++) used.add(byte);
    }
  const order = [...lines.keys()].sort((a, b) => a - b), ideal = Math.ceil(used.size / lineBytes);
  const height = order.length > 16 ? 14 : 24, scale = 1024 / lineBytes, y = (row) => 40 + row * height;
  return [
    html("p", {}, html("b", {}, `${plural(order.length, "cache line")} for ${plural(used.size, "byte")}` +
                               (order.length > ideal ? `, where ${count(ideal)} would do. ` : ", the fewest possible. ")),
      `A line of ${lineBytes} bytes moves whole. Numbers are lanes; the blank part moves for nothing.`),
    picture(1130, y(order.length) + 4, "Lanes against cache lines",
      label(92, 32, "Address", "end", "soft"), label(100, 12, "Byte in the line", "start", "soft"),
      [0, 1, 2, 3].map((n) => label(100 + 256 * n, 32, String((n * lineBytes) / 4), "start", "soft")),
      order.map((line, row) => [
        label(92, y(row) + height / 2 + 4, `+${count((line - order[0]) * lineBytes)}`, "end", "soft"),
        box(100, y(row) + 0.5, 1024, height - 1, "box"),
        [...lines.get(line)].map(([offset, { length, lanes }]) => [
          box(100 + offset * scale + 0.5, y(row) + 0.5, length * scale - 1, height - 1, "blue",
              `Lane ${lanes.join(", ")}`),
          length * scale >= 16 && label(100 + (offset + length / 2) * scale, y(row) + height / 2 + 4,
                                        String(laneText(lanes)), "middle", "inverse")])])),
  ];
}

function worstAccess(profile) {
  const at = (name, row) => profile.instructions[name]?.[row] ?? 0;
  const waste = profile.accesses.map((access) => sum(access.instructions.map((row) =>
    at("lds_conflict_cycles", row) + at("transactions", row) - at("ideal_transactions", row))));
  return waste.indexOf(largest(waste));
}

function showAccess(profile, index = worstAccess(profile)) {
  const access = profile.accesses[index], gpu = gpuOf(profile);
  if (!access) return show("access", html("p", {}, "No access to memory was kept for these dispatches."));
  const options = profile.accesses.map((each, number) => {
    const instruction = kernelOf(profile).instructions[each.instructions[0]];
    return [number, `${placeOf(instruction)}  ${instruction.text}`];
  });
  show("access",
    html("div", { class: "controls" }, selector("Access", options, index, (n) => showAccess(profile, n))),
    access.space === "lds" ? bankPicture(access, gpu.lds_banks) : linePicture(access, gpu.caches[0].line_bytes));
}
