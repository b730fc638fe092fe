// The fits are indexed [setting][degree][draw]. A setting is a penalty, or last of all, absolute loss.
const fits = JSON.parse(document.getElementById("fits").textContent);
const form = document.forms.controls, controls = form.elements;
const views = (window.views = {});
let draw = 0;

const say = (id, words) => { document.getElementById(id).textContent = words; };
const rowsOf = ([xs, ys], more) => xs.map((x, at) => ({ x, y: ys[at], ...more }));
const mean = (values) => values.reduce((a, b) => a + b) / values.length;

// A polynomial from end to end, through each of these rows' x too, so that the line passes where they were scored.
function curve(coefficients, [from, to], rows = [], draw = 0) {
  const [low, high] = fits.ends, even = Array.from({ length: 301 }, (_, at) => from + (to - from) * at / 300);
  return [...even, ...rows.map((row) => row.x)].map((x) => {
    const z = 2 * (x - low) / (high - low) - 1;
    return { x, y: coefficients.reduceRight((sum, one) => sum * z + one), draw };
  });
}

// Rows past the edge of a chart are drawn at it, as triangles that point outwards.
function clamped(rows, low, high) {
  const all = rows.map((row) => ({ ...row, y: Math.min(Math.max(row.y, low), high), angle: row.y < low ? 180 : 0 }));
  const within = (_, at) => all[at].y === rows[at].y;
  return { all, inside: all.filter(within), beyond: all.filter((row, at) => !within(row, at)) };
}

function errorTables(errors, top, setting) {
  const rows = errors.flatMap((three, x) => three.map((y, on) => ({ x, y, on: fits.scores[on] })));
  const { all, inside, beyond } = clamped(rows, 0, top), crossed = errors.map((three) => three[2]);
  const best = crossed.indexOf(Math.min(...crossed));
  return { errors: all, inside, beyond, setting, best: [all[3 * best + 2]] };
}

function fill(name, tables) {
  for (const [table, rows] of Object.entries(tables)) views[name].data(table, rows);
  return views[name].runAsync();
}

async function show() {
  const absolute = controls.loss.value === "absolute", overlay = controls.overlay.checked;
  const degree = controls.degree.valueAsNumber, penalty = controls.penalty.valueAsNumber;
  const setting = absolute ? fits.alphas.length : penalty, fitted = fits.coefficients[setting][degree];
  const [training, heldOut] = fits.samples.map((sample, on) => rowsOf(sample[draw], { on: fits.scores[on] }));
  const spans = fits.samples[0].map(([xs]) => [Math.min(...xs), Math.max(...xs)]);
  const shown = [training, heldOut].map((rows) => clamped(rows, ...fits.heights));
  // One scale for each sample lets its curves be compared as the controls move.
  const top = 1.6 * [...fits.errors[0][0][draw]].sort((a, b) => a - b)[1] || 1;
  const byDegree = errorTables(fits.errors[setting].map((row) => row[draw]), top, [{ x: degree }]);
  const penalties = fits.alphas.map((_, alpha) => fits.errors[alpha][degree][draw]);
  const byPenalty = errorTables(penalties, top, absolute ? [] : [{ x: penalty }]);

  controls.penalty.disabled = absolute;
  document.body.classList.toggle("absolute", absolute);
  document.body.classList.toggle("overlaid", overlay);
  say("degree-value", degree);
  say("penalty-value", absolute ? "none" : fits.alphas[penalty]);
  say("draw-value", `${draw + 1} of ${fitted.length}`);
  controls.degree.setAttribute("aria-valuetext", `degree ${degree}`);
  controls.penalty.setAttribute("aria-valuetext", absolute ? "no penalty" : `penalty ${fits.alphas[penalty]}`);
  say("best-degree", byDegree.best[0].x);
  say("best-penalty", fits.alphas[byPenalty.best[0].x]);
  fits.said.errors[setting][degree][draw].forEach((words, on) => say(`error-${on}`, words));
  say("spread", fits.said.spread[setting][degree]);
  say("bias", fits.said.bias[setting][degree]);

  for (const name of ["degree", "penalty"]) views[name].signal("top", top);
  await Promise.all([
    fill("fit", {
      training: shown[0].inside,
      heldOut: shown[1].inside,
      beyond: shown.flatMap((one) => one.beyond),
      truth: fits.truth ? rowsOf(fits.truth, { draw: 0 }) : [],
      curve: curve(fitted[draw], spans[draw], [...training, ...heldOut]),
      others: overlay ? fitted.flatMap((one, at) => curve(one, spans[at], [], at)) : [],
      average: overlay ? curve(fitted[0].map((_, power) => mean(fitted.map((one) => one[power]))), fits.common) : [],
    }),
    fill("degree", byDegree),
    fill("penalty", byPenalty),
  ]);
}

async function start() {
  for (const [name, spec] of Object.entries(fits.charts)) {
    const options = { actions: false, renderer: "svg", mode: "vega-lite" };
    views[name] = (await vegaEmbed(`#chart-${name}`, spec, options)).view;
  }
  form.addEventListener("input", show);
  controls.fresh.addEventListener("click", () => {
    draw = (draw + 1) % fits.samples[0].length;
    show();
  });
  await show();
  document.body.classList.add("ready");
}

start();
