"""The lab's web pages: uploads for technicians, downloads for statisticians."""
