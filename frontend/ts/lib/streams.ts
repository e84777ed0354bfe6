// Reading and writing streams.

import { api, at } from "./api";

/** The latest records of a built-in stream or a Kafka topic, one a line. */
export async function sampleOf(project: string, stream: string, connection: unknown): Promise<string> {
  return (await api<{ sample: string }>("POST", "/sample", { project, stream, connection })).sample;
}

export async function send(project: string, stream: string, lines: string): Promise<number> {
  return (await api<{ records: number }>("POST", at`/streams/${stream}/records?project=${project}`, lines)).records;
}
