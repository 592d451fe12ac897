// Drawn on a canvas, where spans that fall on one pixel cost nothing.
const GUTTER = 170, ROW = 24, AXIS = 24, MOST_TIMELINE_ROWS = 200;
const KERNEL_COLOURS = ["#1f63c6", "#19805a", "#8a4fc2", "#b8530f", "#0f7f93", "#b63a72"];
const SPAN_COLOURS = { call: "#6b7686", copy: "#8f7410", range: "#4b5fa8" };

// Spans that overlap go on rows of their own.
function timelineRows() {
  return record.tracks.flatMap(({ title, spans }) => {
    const rows = [];
    for (const span of spans) {
      const row = rows.find((each) => each.spans.at(-1)[1] <= span[0]);
      if (row) row.spans.push(span);
      else if (rows.length < 12) rows.push({ title: rows.length ? "" : title, spans: [span] });
    }
    return rows;
  }).slice(0, MOST_TIMELINE_ROWS);
}

const spanName = ([, , kind, subject]) =>
  (kind === "kernel" ? kernelOf(record.profiles[subject]).short_name : subject);
const spanColour = ([, , kind, subject]) => SPAN_COLOURS[kind] ??
  KERNEL_COLOURS[record.profiles[subject].kernel_id % KERNEL_COLOURS.length];

function extentOf(spans) {
  const start = spans.reduce((least, span) => Math.min(least, span[0]), Infinity);
  const end = largest(spans.map((span) => span[1])), margin = (end - start) / 50 + 1;
  return [start - margin, end + margin];
}

function drawTimeline(canvas, rows, [start, end]) {
  const width = canvas.clientWidth, height = AXIS + ROW * rows.length, pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas), x = (time) => GUTTER + ((time - start) / (end - start)) * (width - GUTTER);
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  const power = 10 ** Math.floor(Math.log10((end - start) / 4));
  const tick = power * [1, 2, 5, 10].find((n) => (end - start) / (n * power) <= 8);
  const [unit, size] = tick >= 1e5 ? ["ms", 1e6] : ["µs", 1e3];
  for (let n = Math.ceil(Math.max(start, 0) / tick); n * tick < end; n++) {
    pen.fillStyle = style.getPropertyValue("--rule");
    pen.fillRect(x(n * tick), 4, 1, height);
    pen.fillStyle = style.getPropertyValue("--soft");
    pen.fillText(`${(n * tick) / size} ${unit}`, x(n * tick) + 4, 14);
  }
  rows.forEach(({ title, spans }, row) => {
    const top = AXIS + ROW * row;
    let drawn = -1;
    for (const span of spans) {
      const left = Math.max(x(span[0]), GUTTER), right = Math.min(x(span[1]), width);
      if (span[1] < start || span[0] > end || right < drawn + 1) continue;
      drawn = right;
      pen.fillStyle = spanColour(span);
      pen.fillRect(left, top + 2, Math.max(right - left - 1, 1.5), ROW - 4);
      pen.fillStyle = "#fff";
      if (right - left > 36) pen.fillText(spanName(span).slice(0, (right - left - 8) / 7.5), left + 4, top + 16);
    }
    pen.fillStyle = style.color;
    pen.fillText(title, 0, top + 16, GUTTER - 8);
  });
}

function showTimeline(choose) {
  const rows = timelineRows(), spans = rows.flatMap((row) => row.spans);
  if (!spans.length) return show("timeline", html("p", {}, "Nothing was recorded."));
  const kernels = spans.filter((span) => span[2] === "kernel");
  const status = html("p", { class: "help", id: "span" }, "Point at a span to name it.");
  let view, dragged = 0;
  function look(at) {
    view = at;
    drawTimeline(canvas, rows, view);
  }
  const perPixel = () => (view[1] - view[0]) / (canvas.clientWidth - GUTTER);
  const timeAt = (event) => view[0] + (event.offsetX - GUTTER) * perPixel();
  function zoom(factor, centre = (view[0] + view[1]) / 2) {
    const length = (view[1] - view[0]) * factor;
    if (length > 100 && length < 1e15) look(view.map((edge) => centre + (edge - centre) * factor));
  }
  const spanAt = (event, slack = 3 * perPixel(), time = timeAt(event)) =>
    rows[Math.floor((event.offsetY - AXIS) / ROW)]?.spans.find((s) => s[0] - slack <= time && time <= s[1] + slack);
  const canvas = html("canvas", {
    role: "img", "aria-label": "Timeline",
    wheel(event) {
      if (!event.ctrlKey) return;
      event.preventDefault();
      zoom(event.deltaY > 0 ? 1.3 : 1 / 1.3, timeAt(event));
    },
    pointerdown: () => (dragged = 0),
    pointermove(event) {
      if (event.buttons) {
        dragged += Math.abs(event.movementX);
        return look(view.map((edge) => edge - event.movementX * perPixel()));
      }
      const span = spanAt(event, 0) ?? spanAt(event);
      if (span) status.textContent = `${spanName(span)}: ${duration(span[1] - span[0])}, from ${duration(span[0])}`;
    },
    click(event) {
      const span = dragged < 4 && (spanAt(event, 0) ?? spanAt(event));
      if (span?.[2] === "kernel") choose(record.profiles[span[3]]);
    },
  });
  const button = (text, click) => html("button", { click }, text);
  show("timeline", html("div", { class: "controls" },
    button("Zoom in", () => zoom(0.4)), button("Zoom out", () => zoom(2.5)),
    button("Whole run", () => look(extentOf(spans))),
    kernels.length > 0 && button("All kernels", () => look(extentOf(kernels))),
    kernels.length > 0 && button("Chosen kernel", () => {
      const span = kernels.find((each) => record.profiles[each[3]] === chosenProfile) ?? kernels[0];
      look([2 * span[0] - span[1], 2 * span[1] - span[0]]);
    })), canvas, status);
  look(extentOf(spans));
  addEventListener("resize", () => look(view));
}
