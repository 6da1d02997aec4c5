# Build from the project's folder, for linux/amd64: ANTs has no wheels for Linux on Arm.
FROM python:3.11-slim-bookworm

COPY constraints.txt pyproject.toml README.md LICENSE /source/
COPY atlases /source/atlases
COPY behaviour /source/behaviour
COPY flows /source/flows
COPY rodent_mri /source/rodent_mri
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[dask]" \
    && useradd --uid 1000 --create-home lab \
    && install -d -o lab -g lab /service /studies /cache

# The installed code is read-only, so compiled models and fonts are cached in a folder of their own.
ENV RODENT_PHENO_HOME=/service \
    NUMBA_CACHE_DIR=/cache/numba \
    MPLCONFIGDIR=/cache/matplotlib \
    PYTHONUNBUFFERED=1
USER 1000:1000
WORKDIR /studies
EXPOSE 8000 4200
ENTRYPOINT ["rodent-pheno"]
CMD ["--help"]
