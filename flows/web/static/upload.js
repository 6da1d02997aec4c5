// Sends files as soon as they are dropped or chosen. The form also works without this script.
(function () {
  var form = document.getElementById("upload");
  var input = document.getElementById("files");
  var progress = document.getElementById("progress");

  function send() {
    var files = input.files || [];
    var limit = Number(form.getAttribute("data-limit-mb"));
    var bytes = 0;
    for (var i = 0; i < files.length; i++) bytes += files[i].size;
    if (bytes > limit * 1e6) {
      progress.textContent = "One upload may hold " + limit + " MB. Send fewer files at a time.";
    } else if (files.length) {
      progress.textContent = "Sending and checking…";
      form.submit();
    }
  }

  input.onchange = send;
  document.ondragover = function (event) {
    event.preventDefault();
    form.className = "drop over";
  };
  document.ondragleave = function () {
    form.className = "drop";
  };
  document.ondrop = function (event) {
    event.preventDefault();
    form.className = "drop";
    input.files = event.dataTransfer.files;
    send();
  };
})();
