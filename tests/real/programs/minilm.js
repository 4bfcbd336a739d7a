// Runs MiniLM through onnxruntime-node, also from workers, and provokes its errors: minilm.js MODEL
const fs = require("fs");
const ort = require("onnxruntime-node");
const { Worker, isMainThread, parentPort, workerData } = require("worker_threads");

const model = isMainThread ? process.argv[2] : workerData;
const int64 = (numbers, shape = [1, numbers.length]) => new ort.Tensor("int64", BigInt64Array.from(numbers, BigInt), shape);
const feeds = { input_ids: int64([101, 7592, 2088, 102]), attention_mask: int64([1, 1, 1, 1]), token_type_ids: int64([0, 0, 0, 0]) };
const errorOf = (promise) => promise.then(() => "", (error) => error.message);

async function embedding(source) {
  const session = await ort.InferenceSession.create(source);
  return [session, Array.from((await session.run(feeds)).last_hidden_state.data)];
}

async function main() {
  const inWorker = () => new Promise((resolve, reject) => new Worker(__filename, { workerData: model }).on("message", resolve).on("error", reject));
  const first = await inWorker();
  const [session, own] = await embedding(fs.readFileSync(model));
  const supplied = new ort.Tensor("float32", new Float32Array(4 * 384), [1, 4, 384]);
  await session.run(feeds, { last_hidden_state: supplied });
  const errors = {
    file: await errorOf(ort.InferenceSession.create("/absent.onnx")),
    rank: await errorOf(session.run({ ...feeds, input_ids: int64([101, 102], [2]) })),
    type: await errorOf(session.run({ ...feeds, input_ids: new ort.Tensor("float32", [1, 2, 3, 4], [1, 4]) })),
    word: await errorOf(session.run({ ...feeds, input_ids: int64([101, 999999, 2088, 102]) })),
  };
  const results = [own, first, Array.from(supplied.data), ...(await Promise.all([inWorker(), inWorker()]))];
  console.log(JSON.stringify({ results, errors, maps: fs.readFileSync("/proc/self/maps", "latin1") }));
}

isMainThread ? main() : embedding(model).then(([, result]) => parentPort.postMessage(result));
