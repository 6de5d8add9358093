import { field } from "nucleon/internal";
import * as z from "zod";
import type { Context } from "../api/context.ts";

/** One method that agents call. Each runs in a transaction of its own. */
export interface Call<Args = never> {
  access: "read" | "write";
  args: z.ZodType<Args, unknown>;
  answer(context: Context, args: Args): Promise<unknown>;
}

export type Calls = Record<string, Call<unknown>>;

const withAccess =
  (access: Call["access"]) =>
  <Shape extends z.ZodRawShape>(
    shape: Shape,
    answer: (context: Context, args: z.output<z.ZodObject<Shape>>) => Promise<unknown>,
  ): Call<z.output<z.ZodObject<Shape>>> => ({
    access,
    args: z.object(shape),
    answer,
  });

export const reads = withAccess("read");
export const writes = withAccess("write");

export const host = field.hostName;
export const ids = field.list(field.text).default([]);
