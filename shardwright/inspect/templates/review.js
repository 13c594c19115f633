// Turns the choices into the files that `build --relabel` and `--exclude` read.
// Each name comes as it is written in those files, and reaches the page only as text.
const { samples, classes } = JSON.parse(document.getElementById("review-data").textContent);
const doubts = [...document.querySelectorAll(".doubt")];

function chosenLines() {
  const lines = { relabel: [], exclude: [] };
  doubts.forEach((doubt, number) => {
    const choice = doubt.querySelector(":checked[type=radio]").value;
    const menu = doubt.querySelector("select");
    menu.hidden = choice !== "change";
    if (choice === "change" && !menu.length) {
      classes.forEach(({ shown }) => menu.add(new Option(shown)));
      menu.selectedIndex = doubt.dataset.suggested;
    }
    if (choice === "drop") {
      lines.exclude.push(`${samples[number]}\n`);
    } else if (choice !== "keep") {
      const index = choice === "accept" ? doubt.dataset.suggested : menu.selectedIndex;
      lines.relabel.push(`${samples[number]}\t${classes[index].written}\n`);
    }
  });
  return lines;
}

function showCounts() {
  for (const [name, lines] of Object.entries(chosenLines())) {
    document.querySelector(`#save-${name} span`).textContent = lines.length;
  }
}

for (const name of ["relabel", "exclude"]) {
  document.getElementById(`save-${name}`).addEventListener("click", () => {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob(chosenLines()[name], { type: "text/plain" }));
    link.download = `${name}.txt`;
    link.click();
  });
}
document.addEventListener("change", showCounts);
window.addEventListener("pageshow", showCounts);
