// The dialogs for the length of a scale bar and for the names of classes.

import { requestJson } from "/web/dom.js";
import { getElement } from "./widgets.js";

/** Open a dialog whose form calls `onSubmit`. The dialog shows an error of that, or else closes. */
function showFormDialog(dialog, onSubmit) {
  const form = dialog.querySelector("form");
  const errorElement = form.querySelector(".error");
  errorElement.textContent = "";
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      await onSubmit(form.elements);
      dialog.close();
    } catch (error) {
      errorElement.textContent = error.message;
    }
  };
  dialog.showModal();
  return form.elements;
}

/** Ask for the physical length of a line of `lengthPx`, and set the pixel size from it. */
export async function showScaleDialog(editor, lengthPx) {
  const image = editor.imageName;
  let similarImages = [image];
  const fields = showFormDialog(getElement("scale-dialog"), async ({ lengthText, unit, applyToAll }) => {
    const { value } = await requestJson("api/parse-length", { text: lengthText.value });
    const images = applyToAll.checked ? similarImages : [image];
    editor.submit("pixelSize", { image, images, pixelSizeUm: (value * Number(unit.value)) / lengthPx });
  });
  fields.lengthText.value = "";
  fields.applyToAll.checked = false;
  getElement("scale-length").textContent = `You dragged over ${lengthPx.toFixed(1)} pixels.`;
  const option = getElement("scale-all");
  option.hidden = true;
  ({ images: similarImages } = await requestJson("api/similar-images", { image }).catch(() => ({ images: [image] })));
  option.hidden = similarImages.length < 2;
  option.lastElementChild.textContent = `For all ${similarImages.length} images of this size in this directory`;
}

export function showClassDialog(editor) {
  const fields = showFormDialog(getElement("class-dialog"), ({ names }) =>
    requestJson("api/class-names", { names: names.value.split("\n") }),
  );
  fields.names.value = editor.state.classes.map(({ name }) => name).join("\n");
}
