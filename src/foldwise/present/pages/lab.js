// The fits are indexed [setting][degree][draw]. A setting is a penalty, or last of all, absolute loss.
const fits = JSON.parse(document.getElementById("fits").textContent);
const form = document.forms.controls, controls = form.elements;
const views = {};
let draw = 0;

const say = (id, words) => { document.getElementById(id).textContent = words; };
const along = (values, draw = 0) => values ? values.map((y, at) => ({ x: fits.grid[at], y, draw })) : [];
const scored = (errors) => errors.flatMap((three, x) => three.map((y, on) => ({ x, y, on: fits.scores[on] })));

function fill(name, tables) {
  for (const [table, rows] of Object.entries(tables)) views[name].data(table, rows);
  return views[name].runAsync();
}

async function show() {
  const absolute = controls.loss.value === "absolute", overlay = controls.overlay.checked;
  const degree = controls.degree.valueAsNumber, penalty = controls.penalty.valueAsNumber;
  const setting = absolute ? fits.alphas.length : penalty, curves = fits.curves[setting][degree];
  const [training, heldOut] = fits.samples.map((sample, on) =>
    sample[draw][0].map((x, at) => ({ x, y: sample[draw][1][at], on: fits.scores[on] })));

  controls.penalty.disabled = absolute;
  document.body.classList.toggle("absolute", absolute);
  document.body.classList.toggle("overlaid", overlay);
  say("degree-value", degree);
  say("penalty-value", absolute ? "none" : fits.alphas[penalty]);
  say("draw-value", `${draw + 1} of ${curves.length}`);
  say("measure", absolute ? "mean absolute error" : "root mean squared error");
  fits.said.errors[setting][degree][draw].forEach((words, on) => say(`error-${on}`, words));
  say("spread", fits.said.spread[setting][degree]);
  if (fits.said.bias) say("bias", fits.said.bias[setting][degree]);

  await Promise.all([
    fill("fit", {
      training,
      heldOut,
      truth: along(fits.truth),
      curve: along(curves[draw]),
      others: overlay ? curves.flatMap(along) : [],
      average: along(overlay && fits.average[setting][degree]),
    }),
    fill("degree", { errors: scored(fits.errors[setting].map((row) => row[draw])), setting: [{ x: degree }] }),
    fill("penalty", {
      errors: scored(fits.alphas.map((_, alpha) => fits.errors[alpha][degree][draw])),
      setting: absolute ? [] : [{ x: penalty }],
    }),
  ]);
}

async function start() {
  for (const [name, spec] of Object.entries(fits.charts)) {
    const options = { actions: false, renderer: "svg", mode: "vega-lite" };
    views[name] = (await vegaEmbed(`#chart-${name}`, spec, options)).view;
  }
  form.addEventListener("input", show);
  controls.fresh.addEventListener("click", () => {
    draw = (draw + 1) % fits.curves[0][0].length;
    show();
  });
  await show();
  document.body.classList.add("ready");
}

start();
