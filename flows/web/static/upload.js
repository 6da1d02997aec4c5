// Sends the lab's forms from the page, so that a dropped connection loses neither the page nor what
// was typed, and sends files as soon as they are dropped or chosen. The forms also work without it.
(function () {
  var DROPPED = "The connection dropped, so this may not have arrived. Try again: nothing counts twice.";
  var isSending = false;

  function say(form, text, isFault) {
    var line = form.querySelector("[role=status]") || form.appendChild(document.createElement("p"));
    line.setAttribute("role", "status");
    line.className = isFault ? "box refused" : "";
    line.textContent = text;
  }

  function send(form, button) {
    if (isSending) return;
    isSending = true;
    var data = new FormData(form);
    if (button && button.name) data.append(button.name, button.value);
    var request = new XMLHttpRequest();
    request.open("POST", form.getAttribute("action"));
    request.responseType = "document";
    request.onloadend = function () {
      if (request.status === 200) return location.assign(request.responseURL);
      isSending = false;
      var alert = request.response && request.response.querySelector("[role=alert]");
      if (request.status === 401) say(form, "You are logged out. Log in, and send it again.", true);
      else say(form, alert ? alert.textContent : DROPPED, true);
    };
    request.send(data);
  }

  document.addEventListener("submit", function (event) {
    var form = event.target;
    var isOurs = (form.getAttribute("action") || "").indexOf("/studies/") === 0;
    // An old browser does not say which button was pressed, so it sends the form itself.
    if (!isOurs || event.submitter === undefined) return;
    event.preventDefault();
    if (form === upload) sendFiles();
    else send(form, event.submitter);
  });
  window.addEventListener("pageshow", function () {
    isSending = false;
  });

  var upload = document.getElementById("upload");
  var input = document.getElementById("files");
  if (!upload) return;

  function sendFiles() {
    var limit = Number(upload.getAttribute("data-limit-mb"));
    var bytes = 0;
    for (var i = 0; i < input.files.length; i++) bytes += input.files[i].size;
    if (bytes > limit * 1e6) {
      say(upload, "One upload may hold " + limit + " MB. Send fewer files at a time.", true);
    } else if (input.files.length) {
      say(upload, "Sending and checking…");
      send(upload);
    }
  }

  input.onchange = sendFiles;
  document.ondragover = function (event) {
    event.preventDefault();
    upload.className = "drop over";
  };
  document.ondragleave = function () {
    upload.className = "drop";
  };
  document.ondrop = function (event) {
    event.preventDefault();
    upload.className = "drop";
    if (isSending) return;
    input.files = event.dataTransfer.files;
    sendFiles();
  };
})();
