# CPU:  docker build -t dynalens . && docker run -p 127.0.0.1:8501:8501 dynalens
# CUDA: docker build --build-arg TORCH=cu132 -t dynalens . && docker run --gpus all -p 127.0.0.1:8501:8501 dynalens
FROM python:3.14-slim

ARG TORCH=cpu
ENV PIP_ROOT_USER_ACTION=ignore STREAMLIT_SERVER_HEADLESS=true
RUN useradd --create-home --uid 1000 dynalens
WORKDIR /src

# Dependencies first, so that a change to the code reuses this layer.
COPY requirements.txt .
RUN grep '^torch' requirements.txt > torch.txt \
    && pip install --no-cache-dir --index-url "https://download.pytorch.org/whl/${TORCH}" -r torch.txt \
    && pip install --no-cache-dir -r requirements.txt

COPY . .
RUN pip install --no-cache-dir --no-deps . && rm -r build

USER 1000
WORKDIR /home/dynalens
EXPOSE 8501
# Under `--path` this address gives 404, which also shows that the server answers.
HEALTHCHECK --start-period=30s CMD ["python", "-c", "import http.client; \
c = http.client.HTTPConnection('127.0.0.1', 8501); \
c.request('GET', '/_stcore/health'); \
assert c.getresponse().status in (200, 404)"]
# Every interface of the container; `docker run -p` decides who can reach it.
CMD ["dynalens", "serve", "--host", "0.0.0.0"]
