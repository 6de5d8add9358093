import { successionTests } from "./succession/index.ts";

successionTests(21);
