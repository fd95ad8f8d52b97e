// Shows the camera in a dialog, and turns it off as soon as the dialog closes.

import { byId, element } from "./dom.js";

/** Returns a list with the photo that was taken, or an empty list. */
export async function takePhoto() {
  if (!navigator.mediaDevices) throw new Error("the camera works only over HTTPS or on localhost");
  const wishes = { video: { width: { ideal: 1920 }, facingMode: "environment" } };
  const stream = await navigator.mediaDevices.getUserMedia(wishes).catch((error) => {
    throw new Error(`the camera could not be opened: ${error.message || error.name}`);
  });
  const dialog = byId("camera-dialog");
  const video = dialog.querySelector("video");
  const shutter = byId("take-photo");
  let canvas = null;

  shutter.disabled = true;
  shutter.onclick = () => {
    canvas = element("canvas", { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    dialog.close();
  };
  video.onplaying = () => (shutter.disabled = false);
  video.srcObject = stream;
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  for (const track of stream.getTracks()) track.stop();

  if (!canvas) return [];
  return [new File([await new Promise((resolve) => canvas.toBlob(resolve))], "camera.png")];
}
